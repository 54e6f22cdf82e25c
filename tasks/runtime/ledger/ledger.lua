-- The ledger: which keys need a pass, and when each is sent. Every call is atomic.
--
-- Per job, under <prefix>:ledger:<job>:
--   entries        hash, key -> {v, state, lane, failures, crashes, causes, last}
--   ready:<lane>   sorted set of keys, by the time they became ready
--   lanes          set of the lanes that have ready keys
--   timers         sorted set of resting and refused keys, by the time they are due
--   flights        hash, ticket -> {v, lane, keys, claimed}: one message each
--   leases         sorted set of tickets, by the time they expire
--   flying         hash, lane -> number of flights
--   failing:<lane> set for a minute after a message in which every pass failed
--   echo:<key>:<stamp>  set for 30 s for each version that a pass wrote
--
-- Only the last two expire; the others empty as work ends. Losing all of it costs one relist.
--
--   (none) -> ready -> sent -> running -> (none) | ready | resting | refused
--
-- A backlog waits here, not in the broker. Each lane may have only a window of messages out, so
-- the queue stays short and a burst in one lane delays another by one message at most.

local operation, request = ARGV[1], cjson.decode(ARGV[2])
local prefix = request.prefix
local time = redis.call('TIME')
local now = time[1] * 1000 + math.floor(time[2] / 1000)

local ECHO_MS, FAILING_MS, REFUSAL_MS = 30000, 60000, 6 * 3600 * 1000
local MOST_CAUSES, MOST_PER_SWEEP, LONGEST_SEARCHED_QUEUE = 16, 2000, 5000
local CRASHES_BEFORE_BACKOFF = 3

local messages = {}

local function at(job, part)
  return prefix .. ':ledger:' .. job.name .. ':' .. part
end

local function load(job, part, field)
  local text = redis.call('HGET', at(job, part), field)
  return text and cjson.decode(text) or nil
end

local function save(job, part, field, value)
  value.v = 1
  redis.call('HSET', at(job, part), field, cjson.encode(value))
end

local function make_ready(job, key, entry, since)
  entry.state, entry.causes = 'ready', nil
  save(job, 'entries', key, entry)
  redis.call('ZREM', at(job, 'timers'), key)
  redis.call('ZADD', at(job, 'ready:' .. entry.lane), since or now, key)
  redis.call('SADD', at(job, 'lanes'), entry.lane)
end

local function set_aside(job, key, entry, state, delay)
  entry.state, entry.causes = state, nil
  save(job, 'entries', key, entry)
  redis.call('ZADD', at(job, 'timers'), now + delay, key)
end

local function land(job, ticket, flight)
  redis.call('HDEL', at(job, 'flights'), ticket)
  redis.call('ZREM', at(job, 'leases'), ticket)
  if redis.call('HINCRBY', at(job, 'flying'), flight.lane, -1) <= 0 then
    redis.call('HDEL', at(job, 'flying'), flight.lane)
  end
end

local slots
local function window(job, lane)
  if redis.call('EXISTS', at(job, 'failing:' .. lane)) == 1 then return 1 end
  if not slots then
    slots = 0
    for _, worker in ipairs(redis.call('ZRANGEBYSCORE', prefix .. ':roster:worker', now, '+inf')) do
      slots = slots + cjson.decode(worker).slots
    end
  end
  return math.max(1, math.floor(slots * job.share))
end

-- Spreads each lane's ready keys over the free part of its window.
local function dispatch(job)
  if not request.tickets then return end
  for _, lane in ipairs(redis.call('SMEMBERS', at(job, 'lanes'))) do
    local ready = at(job, 'ready:' .. lane)
    local waiting = redis.call('ZCARD', ready)
    local free = window(job, lane) - (redis.call('HGET', at(job, 'flying'), lane) or 0)
    while waiting > 0 and free > 0 do
      local popped = redis.call('ZPOPMIN', ready, math.min(job.batch, math.ceil(waiting / free)))
      local ticket, keys = request.tickets .. string.format('%06x', #messages), {}
      for i = 1, #popped, 2 do
        local entry = load(job, 'entries', popped[i])
        entry.state = 'sent'
        save(job, 'entries', popped[i], entry)
        keys[#keys + 1] = popped[i]
      end
      save(job, 'flights', ticket, {lane = lane, keys = keys, since = tonumber(popped[2])})
      redis.call('ZADD', at(job, 'leases'), now + request.lease, ticket)
      redis.call('HINCRBY', at(job, 'flying'), lane, 1)
      messages[#messages + 1] = {job.name, ticket, keys}
      waiting, free = waiting - #keys, free - 1
    end
    if waiting == 0 then redis.call('SREM', at(job, 'lanes'), lane) end
  end
end

local function is_echo(job, key, stamp)
  return stamp ~= '' and redis.call('EXISTS', at(job, 'echo:' .. key .. ':' .. stamp)) == 1
end

local queued
local function is_in_queue(ticket)
  if redis.call('LLEN', request.queue) > LONGEST_SEARCHED_QUEUE then return true end
  queued = queued or table.concat(redis.call('LRANGE', request.queue, 0, -1))
  return string.find(queued, ticket, 1, true) ~= nil
end

local function expire(job, ticket)
  local flight = load(job, 'flights', ticket)
  if not flight.claimed and is_in_queue(ticket) then
    redis.call('ZADD', at(job, 'leases'), now + request.lease, ticket)
    return
  end
  land(job, ticket, flight)
  for _, key in ipairs(flight.keys) do
    local entry = load(job, 'entries', key)
    if flight.claimed then entry.crashes = (entry.crashes or 0) + 1 end
    if (entry.crashes or 0) < CRASHES_BEFORE_BACKOFF then
      make_ready(job, key, entry, flight.since)
    else
      -- The jitter parts a key that kills its worker from the keys that shared its message.
      entry.last = {verdict = 'failed', started = now,
        message = 'Its worker died or stalled ' .. entry.crashes .. ' times. See the worker logs.'}
      set_aside(job, key, entry, 'resting', math.random(1000, 10000 * math.min(entry.crashes, 30)))
    end
  end
end

local operations = {}

function operations.add()
  local job = request.job
  for _, item in ipairs(request.items) do
    local key, lane, stamp = item[1], item[2], item[3]
    if not is_echo(job, key, stamp) then
      local entry = load(job, 'entries', key) or {lane = lane, failures = 0}
      if entry.state == 'running' then
        -- Whether this is an echo is known only when the pass ends and says what it wrote.
        entry.causes = entry.causes or {}
        if entry.causes[1] ~= '' then
          table.insert(entry.causes, stamp)
          if stamp == '' or #entry.causes > MOST_CAUSES then entry.causes = {''} end
          save(job, 'entries', key, entry)
        end
      elseif entry.state ~= 'ready' and entry.state ~= 'sent' then
        make_ready(job, key, entry)
      end
    end
  end
  dispatch(job)
  return now
end

function operations.claim()
  local job, claimed = request.job, {}
  local flight = load(job, 'flights', request.ticket)
  if not flight or flight.claimed then return claimed end
  flight.claimed = now
  save(job, 'flights', request.ticket, flight)
  redis.call('ZADD', at(job, 'leases'), now + request.lease, request.ticket)
  for _, key in ipairs(flight.keys) do
    local entry = load(job, 'entries', key)
    entry.state = 'running'
    save(job, 'entries', key, entry)
    claimed[#claimed + 1] = {key, entry.failures}
  end
  return claimed
end

function operations.renew()
  local leases = at(request.job, 'leases')
  if not redis.call('ZSCORE', leases, request.ticket) then return 0 end
  redis.call('ZADD', leases, now + request.lease, request.ticket)
  return 1
end

function operations.finish()
  local job = request.job
  local flight = load(job, 'flights', request.ticket)
  if not flight or not flight.claimed then return 0 end
  land(job, request.ticket, flight)
  local all_failed = true
  for _, key in ipairs(flight.keys) do
    local entry, result = load(job, 'entries', key), request.results[key]
    for _, stamp in ipairs(result.written) do
      redis.call('SET', at(job, 'echo:' .. key .. ':' .. stamp), 1, 'PX', ECHO_MS)
    end
    local changed = false
    for _, stamp in ipairs(entry.causes or {}) do
      changed = changed or not is_echo(job, key, stamp)
    end
    all_failed = all_failed and result.verdict == 'failed'
    entry.failures = result.verdict == 'failed' and entry.failures + 1 or 0
    entry.crashes = nil
    entry.last = {verdict = result.verdict, message = result.message, reason = result.reason,
      started = flight.claimed}
    if changed then
      make_ready(job, key, entry)
    elseif result.verdict == 'done' then
      redis.call('HDEL', at(job, 'entries'), key)
    elseif result.verdict == 'refused' then
      set_aside(job, key, entry, 'refused', REFUSAL_MS)
    else
      set_aside(job, key, entry, 'resting', result.delay)
    end
  end
  if all_failed then
    redis.call('SET', at(job, 'failing:' .. flight.lane), 1, 'PX', FAILING_MS)
  else
    redis.call('DEL', at(job, 'failing:' .. flight.lane))
  end
  dispatch(job)
  return 1
end

function operations.sweep()
  local function due(job, part)
    return redis.call('ZRANGEBYSCORE', at(job, part), '-inf', now, 'LIMIT', 0, MOST_PER_SWEEP)
  end
  for _, job in ipairs(request.jobs) do
    for _, ticket in ipairs(due(job, 'leases')) do expire(job, ticket) end
    for _, key in ipairs(due(job, 'timers')) do
      local entry = load(job, 'entries', key)
      if entry.state == 'refused' then
        redis.call('HDEL', at(job, 'entries'), key)
        redis.call('ZREM', at(job, 'timers'), key)
      else
        make_ready(job, key, entry)
      end
    end
    dispatch(job)
  end
  return now
end

function operations.wake()
  for _, job in ipairs(request.jobs) do
    for _, key in ipairs(redis.call('ZRANGE', at(job, 'timers'), 0, -1)) do
      if load(job, 'entries', key).state == 'resting' then
        redis.call('ZADD', at(job, 'timers'), now, key)
      end
    end
  end
  return now
end

function operations.measure()
  local job, count, oldest = request.job, 0, now
  for _, lane in ipairs(redis.call('SMEMBERS', at(job, 'lanes'))) do
    local ready = at(job, 'ready:' .. lane)
    count = count + redis.call('ZCARD', ready)
    oldest = math.min(oldest, redis.call('ZRANGE', ready, 0, 0, 'WITHSCORES')[2] or now)
  end
  local running = 0
  for _, text in ipairs(redis.call('HVALS', at(job, 'flights'))) do
    local flight = cjson.decode(text)
    if flight.claimed then
      running = running + #flight.keys
    else
      count, oldest = count + #flight.keys, math.min(oldest, flight.since)
    end
  end
  return {count, running, redis.call('ZCARD', at(job, 'timers')), now - oldest}
end

return {operations[operation](), messages}
