-- A sliding window counter in a hash. KEYS: the counter. ARGV: limit, window in ms.
-- Returns: 1 if allowed, what remains, ms until the window ends.
local limit, window = tonumber(ARGV[1]), tonumber(ARGV[2])
local time = redis.call('TIME')
local now = time[1] * 1000 + math.floor(time[2] / 1000)
local index, left = math.floor(now / window), window - now % window

local stored = redis.call('HMGET', KEYS[1], 'index', 'current', 'previous')
local stored_index, current, previous = tonumber(stored[1]), 0, 0
if stored_index == index then
  current, previous = tonumber(stored[2]), tonumber(stored[3])
elseif stored_index == index - 1 then
  previous = tonumber(stored[2])
end

local used = math.floor(previous * left / window) + current
if used >= limit then
  return { 0, 0, left }
end
redis.call('HSET', KEYS[1], 'index', index, 'current', current + 1, 'previous', previous)
if current == 0 then
  redis.call('PEXPIRE', KEYS[1], left + window)
end
return { 1, limit - used - 1, left }
