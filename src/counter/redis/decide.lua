local PASSED, FULL, BANNED = 0, 1, 2
local SPEND, REFUND, CLEAR = 1, 2, 3

-- A value is the version, then the cell. Most fit the short form, which saves an allocation size.
local SHORT, LONG = '<BI6I3I3', '<BI6I7I7'
local LATEST = now + 367 * 86400000
local KEYS, call, pack, unpack_value = KEYS, redis.call, struct.pack, struct.unpack

local built = {}
for _, ask in ipairs(asks) do
  built[ask.algorithm] = built[ask.algorithm] or algorithms[ask.algorithm]()
  ask.algorithm = built[ask.algorithm]
end

-- Lua can spread only some thousands of arguments.
local values = call('MGET', unpack(KEYS, 1, min(#KEYS, 4000)))
for key = 4001, #KEYS do values[key] = call('MGET', KEYS[key])[1] end

-- What is missing, of another type or garbage reads as a fresh counter, and is overwritten.
local function stored(key)
  local value = values[key]
  local length = value and #value
  if length == 13 or length == 21 then
    local version, time, count, extra = unpack_value(length == 13 and SHORT or LONG, value)
    if version == VERSION and time < LATEST and count <= MAX_USED and extra <= MAX_USED then
      return time, count, extra
    end
  end
  return 0, 0, 0
end

local function write(key, time, count, extra, expires_at)
  local value = pack(count < 2 ^ 24 and extra < 2 ^ 24 and SHORT or LONG, VERSION, time, count, extra)
  if expires_at then
    call('SET', KEYS[key], value, 'PX', time_to_live(expires_at))
  else
    call('SET', KEYS[key], value, 'KEEPTTL')
  end
  return value
end

local function forget(key)
  call('DEL', KEYS[key])
  values[key] = false
end

-- A counter that several checks change is written once, at the end. Redis refuses a script's
-- first write when it is full or read-only, and no later one, so no check is half charged.
local changed, logs = {}, {}

local function judge_ban(ask, key, status)
  local ban = ban_keys[key]
  local banned_until = stored(ban)
  if banned_until > now then
    return (ask.effect == CLEAR and status or BANNED) + 4 * banned_until
  elseif status == FULL and ask.ban > 0 then
    values[ban] = write(ban, now + ask.ban, 0, 0, now + ask.ban)
    return FULL + 4 * (now + ask.ban)
  end
  return status
end

local function apply_to_log(ask, key, amount)
  local algorithm, log = ask.algorithm, logs[key]
  if ask.effect == SPEND then
    logs[key] = algorithm.spend(log, now, amount)
  elseif ask.effect == REFUND then
    logs[key] = algorithm.refund(log, amount)
  else
    logs[key] = algorithm.hand_back(log, ask, amount)
  end
  return algorithm.summary(logs[key], ask.limit, -1)
end

local reply, usage, stored_times = { now }, {}, {}
local at, replied, length = 1, 1, #program
while at <= length do
  local first, steps = at + 1, program[at]
  at = first + 4 * steps

  local allowed = true
  for step = 1, steps do
    local i, r = first + 4 * step - 4, replied + 4 * step - 3
    local ask, key, room = asks[program[i]], program[i + 1], program[i + 2]
    local algorithm = ask.algorithm
    local roll, counter = algorithm.roll, changed[key]
    local time, count, extra, used
    if counter then
      time, count, extra, used = roll(ask, counter[1], counter[2], counter[3])
    elseif roll then
      time, count, extra = stored(key < 0 and -key or key)
      stored_times[step] = time
      time, count, extra, used = roll(ask, time, count, extra)
    else
      logs[key] = logs[key] or algorithm.open(KEYS[math.abs(key)], ask.window)
      time, count, extra = algorithm.summary(logs[key], ask.limit, room)
      used = count
    end
    local status = used <= room and PASSED or FULL
    if ask.ban then status = judge_ban(ask, key, status) end
    if status % 4 ~= PASSED and not ask.shadow then allowed = false end
    usage[step] = used
    reply[r], reply[r + 1], reply[r + 2], reply[r + 3] = status, time, count, extra
  end

  for step = 1, allowed and steps or 0 do
    local i, r = first + 4 * step - 4, replied + 4 * step - 3
    local ask, key, amount, used = asks[program[i]], program[i + 1], program[i + 3], usage[step]
    local algorithm, effect = ask.algorithm, ask.effect
    if effect == SPEND and amount > MAX_USED - used then amount = MAX_USED - used end
    if effect == CLEAR then
      forget(math.abs(key))
      forget(ban_keys[key])
      changed[key], logs[key] = nil, nil
    elseif reply[r] == PASSED and amount > 0 and (used > 0 or effect == SPEND) then
      local time, count, extra = reply[r + 1], reply[r + 2], reply[r + 3]
      if not algorithm.roll then
        time, count, extra = apply_to_log(ask, key, amount)
      else
        if effect == SPEND then
          time, count, extra = algorithm.spend(time, count, extra, used, amount)
        elseif effect == REFUND then
          time, count, extra = algorithm.refund(time, count, extra, amount)
        else
          time, count, extra = algorithm.hand_back(ask, time, count, extra, amount)
        end
        if key < 0 then
          changed[key] = { time, count, extra, ask }
        elseif algorithm.expiry_follows_time and time == stored_times[step] then
          write(key, time, count, extra)
        else
          write(key, time, count, extra, algorithm.expires_at(ask, time, count))
        end
      end
      reply[r + 1], reply[r + 2], reply[r + 3] = time, count, extra
    end
  end
  replied = replied + 4 * steps
end

for key, counter in pairs(changed) do
  local time, count, extra, ask = unpack(counter)
  write(-key, time, count, extra, ask.algorithm.expires_at(ask, time, count))
end
return cmsgpack.pack(reply)
