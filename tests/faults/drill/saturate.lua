-- For wrk: checks for 100,000 users in turn, so that no denial can be replayed.

local user = 0

function request()
  user = (user + 1) % 100000
  return wrk.format("POST", "/check", nil, '{"user_id":' .. user .. "}")
end

function done(summary)
  local errors = summary.errors
  local unanswered = errors.connect + errors.read + errors.write + errors.timeout
  print(string.format("[%d,%d,%d]", summary.requests, errors.status, unanswered))
end
