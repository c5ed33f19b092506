-- One call decides many checks, in order. ARGV[1] is MessagePack, written by call.rs:
--   the time, or 0 for Redis's own;
--   asks: what the steps of one rule have in common;
--   program: for each check its number of steps, then each step's ask, key, room and amount,
--     where a key is an index into KEYS, negated if several steps use it;
--   ban_keys: for a counter's key, the key of its ban.
-- The reply is the time, then for each step its status and the cell's three numbers.
local now, asks, program, ban_keys = cmsgpack.unpack(ARGV[1])
local VERSION = 1

-- Keys expire by Redis's clock, so they must outlast a test's clock that stands still.
local spare_life = 3600000
if now == 0 then
  local time = redis.call('TIME')
  now, spare_life = time[1] * 1000 + math.floor(time[2] / 1000), 0
end

-- As text, which is slow to make and mostly the same for a whole call.
local lives = {}
local function time_to_live(expires_at)
  local life = lives[expires_at]
  if not life then
    life = string.format('%d', math.max(expires_at - now, 1) + spare_life)
    lives[expires_at] = life
  end
  return life
end
