# Two instances, on ports 8080 and 8081, that share counters in Redis and rules in Postgres.
#
#   printf '%s=%s\n' RATELIMITD_ADMIN_TOKEN "$(openssl rand -hex 24)" \
#                    POSTGRES_PASSWORD "$(openssl rand -hex 24)" > .env
#   docker compose up --build
name: ratelimitd

x-instance: &instance
  build: .
  environment:
    RATELIMITD_ADMIN_TOKEN: ${RATELIMITD_ADMIN_TOKEN:?see the top of docker-compose.yml}
    RATELIMITD_DATABASE_URL: postgres://ratelimitd:${POSTGRES_PASSWORD:?see the top of docker-compose.yml}@postgres/ratelimitd
    RATELIMITD_REDIS_URL: redis://redis
  depends_on:
    postgres: { condition: service_healthy }
    redis: { condition: service_healthy }
  restart: unless-stopped
  # Longer than drain_timeout, so that accepted requests are answered.
  stop_grace_period: 15s
  read_only: true
  cap_drop: [ALL]

services:
  ratelimitd-1:
    <<: *instance
    ports: ["127.0.0.1:8080:8080"]
    volumes: ["ratelimitd-1:/data"]

  ratelimitd-2:
    <<: *instance
    ports: ["127.0.0.1:8081:8080"]
    volumes: ["ratelimitd-2:/data"]

  redis:
    image: redis:8-alpine
    # An evicted counter would silently reset its limit.
    command: [redis-server, --save, "60", "1", --maxmemory-policy, noeviction]
    volumes: ["redis:/data"]
    healthcheck:
      test: [CMD, redis-cli, ping]
      interval: 2s
      retries: 30
    restart: unless-stopped

  postgres:
    image: postgres:17-alpine
    environment:
      POSTGRES_USER: ratelimitd
      POSTGRES_PASSWORD: ${POSTGRES_PASSWORD:?see the top of docker-compose.yml}
    volumes: ["postgres:/var/lib/postgresql/data"]
    healthcheck:
      # Over TCP: the temporary server of a first start listens only on its socket.
      test: [CMD, pg_isready, --host, 127.0.0.1, --username, ratelimitd]
      interval: 2s
      retries: 30
    restart: unless-stopped

volumes:
  ratelimitd-1:
  ratelimitd-2:
  redis:
  postgres:
