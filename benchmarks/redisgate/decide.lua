-- Decides one request against one token bucket, once per request id.
--   KEYS: the bucket; the request's record
--   ARGV: capacity in units; refill in units a second; cost in units; window in ms
-- Returns {passed (1 or 0), milliunits left, decision time in ms, replayed (1 or 0)}.

local record = redis.call('GET', KEYS[2])
if record then
  local passed, left, at = cmsgpack.unpack(record)
  return {passed, left, at, 1}
end

local capacity, rate, cost = tonumber(ARGV[1]), tonumber(ARGV[2]), tonumber(ARGV[3])
-- Lua's numbers are exact up to 2^53, which bounds the capacity in milliunits.
if not (capacity and rate and cost) or cost < 1 or cost > capacity or rate < 1 or capacity > 9007199254740 then
  return redis.error_reply('ERR the capacity, refill or cost is out of range')
end
local full, price = capacity * 1000, cost * 1000

local time = redis.call('TIME')
local now = time[1] * 1000 + math.floor(time[2] / 1000)

local left = full
local state = redis.call('HMGET', KEYS[1], 'left', 'at')
if state[1] then
  local stored, at = tonumber(state[1]), tonumber(state[2])
  if not (stored and at) then
    return redis.error_reply('ERR the bucket is corrupt')
  end
  now = math.max(now, at)
  -- Units a second are milliunits a millisecond.
  left = math.min(full, stored + (now - at) * rate)
end

local passed = 0
if left >= price then
  passed, left = 1, left - price
end

redis.call('HSET', KEYS[1], 'left', left, 'at', now)
-- Once it is full again, a bucket is the same as none.
redis.call('PEXPIRE', KEYS[1], math.ceil((full - left) / rate))
redis.call('SET', KEYS[2], cmsgpack.pack(passed, left, now), 'PX', ARGV[4])
return {passed, left, now, 0}
