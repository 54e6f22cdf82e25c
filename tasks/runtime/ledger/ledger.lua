-- The ledger: which keys need a pass, and when each is sent. Every call is atomic.
--
-- Per job, under <prefix>:ledger:<job>:
--   entries        hash, key -> {v, state, lane, failures, crashes, causes, last, delay, since}
--   ready:<lane>   sorted set of keys, by the time they became ready
--   lanes          set of the lanes that have ready keys
--   timers         sorted set of resting and refused keys, by the time they are due
--   flights        hash, ticket -> {v, lane, keys, since, suspect, claimed, lease}: one message each
--   leases         sorted set of tickets, by the time they expire
--   flying         hash, lane -> number of flights
--   turns          hash, lane -> when it last sent a message and still had keys ready
--   failing:<lane> set for a minute after a message in which every pass failed
--   echo:<key>:<stamp>  set for 30 s for each version that a pass wrote
--
-- Per system, <prefix>:ledger:<system> is a hash from each busy job's name to its policy.
--
-- Only failing and echo expire; the others empty as work ends. Losing all of it costs one relist.
--
--   (none) -> ready -> sent -> running -> (none) | ready | resting | refused
--
-- A backlog waits here, not in the broker. Each lane, and each system as a whole, may have only a
-- window of messages out, so one system's burst or outage delays another by one message at most.

local operation, request = ARGV[1], cjson.decode(ARGV[2])
local prefix = request.prefix
local time = redis.call('TIME')
local now = time[1] * 1000 + math.floor(time[2] / 1000)

local ECHO_MS, FAILING_MS, REFUSAL_MS = 30000, 60000, 6 * 3600 * 1000
local MOST_CAUSES, MOST_PER_SWEEP, LONGEST_SEARCHED_QUEUE = 16, 2000, 5000
local CRASHES_BEFORE_BACKOFF = 3
local SYSTEM_SHARE, CLOCK_SLACK_MS, TIMERS_SAMPLED = 0.75, 1000, 4
local KEYS_SHOWN = 8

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
  entry.state, entry.causes, entry.delay = state, nil, delay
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
local function count_slots()
  if not slots then
    slots = 0
    local roster = prefix .. ':roster:worker'
    local latest = now + 2 * request.roster_ttl
    for _, worker in ipairs(redis.call('ZRANGEBYSCORE', roster, now, latest)) do
      slots = slots + cjson.decode(worker).slots
    end
  end
  return slots
end

-- Two where there is room, so that one long pass does not hold up the rest of its system.
local function system_window()
  if count_slots() == 1 then return 1 end
  return math.max(2, math.floor(slots * SYSTEM_SHARE))
end

-- The jobs of this job's system that have keys ready or messages out.
local function busy_jobs(job)
  local registry, jobs = prefix .. ':ledger:' .. job.system, {}
  local policies = {}
  for _, text in ipairs(redis.call('HVALS', registry)) do
    local policy = cjson.decode(text)
    policies[policy.name] = policy
  end
  local was_busy = policies[job.name]
  policies[job.name] = job
  for name, each in pairs(policies) do
    if redis.call('EXISTS', at(each, 'lanes'), at(each, 'flights')) > 0 then
      each.out = redis.call('HLEN', at(each, 'flights'))
      jobs[#jobs + 1] = each
      if each == job and not was_busy then redis.call('HSET', registry, name, cjson.encode(job)) end
    elseif each ~= job or was_busy then
      redis.call('HDEL', registry, name)
    end
  end
  return jobs
end

local function describe_lane(job, name)
  local ready = at(job, 'ready:' .. name)
  local head = redis.call('ZRANGE', ready, 0, 0, 'WITHSCORES')
  local failing = redis.call('EXISTS', at(job, 'failing:' .. name)) == 1
  return {
    job = job, name = name, ready = ready,
    waiting = redis.call('ZCARD', ready),
    out = tonumber(redis.call('HGET', at(job, 'flying'), name) or 0),
    window = failing and 1 or math.max(1, math.floor(count_slots() * job.share)),
    turn = math.max(head[2] or 0, redis.call('HGET', at(job, 'turns'), name) or 0),
    -- Likely to hang again. Such lanes leave one of their system's slots to the others.
    suspect = name ~= '' and head[1] and (failing or load(job, 'entries', head[1]).failures > 0),
  }
end

local function count_suspect_flights(jobs)
  local count = 0
  for _, job in ipairs(jobs) do
    for _, text in ipairs(redis.call('HVALS', at(job, 'flights'))) do
      if cjson.decode(text).suspect then count = count + 1 end
    end
  end
  return count
end

-- Jobs take turns, and so do the lanes of a job.
local function goes_before(a, b)
  if a.job.out ~= b.job.out then return a.job.out < b.job.out end
  if a.out ~= b.out then return a.out < b.out end
  return a.turn < b.turn
end

-- Celery's message protocol 2, in kombu's envelope. `v` marks it as the ledger's, and its id is the
-- ticket. It is queued here so that no process can die between recording and sending it.
local function celery_message(task, ticket, keys)
  local shown = table.concat(keys, "', '", 1, math.min(#keys, KEYS_SHOWN))
  return cjson.encode({
    body = cjson.encode({keys, {v = 1}, {chain = cjson.null}}),
    ['content-type'] = 'application/json',
    ['content-encoding'] = 'utf-8',
    headers = {
      lang = 'py', task = task, id = ticket, root_id = ticket, ignore_result = true,
      argsrepr = "['" .. shown .. (#keys > KEYS_SHOWN and "', ...]" or "']"),
      kwargsrepr = "{'v': 1}",
    },
    properties = {
      correlation_id = ticket, delivery_tag = ticket, delivery_mode = 2, priority = 0,
      delivery_info = {exchange = '', routing_key = request.routing_key},
    },
  })
end

local function send(lane, count)
  local job, popped = lane.job, redis.call('ZPOPMIN', lane.ready, count)
  local ticket, keys = request.tickets .. string.format('%06x', #messages), {}
  for i = 1, #popped, 2 do
    local entry = load(job, 'entries', popped[i])
    entry.state = 'sent'
    save(job, 'entries', popped[i], entry)
    keys[#keys + 1] = popped[i]
  end
  save(job, 'flights', ticket,
    {lane = lane.name, keys = keys, since = tonumber(popped[2]), suspect = lane.suspect or nil})
  redis.call('ZADD', at(job, 'leases'), now + request.lease, ticket)
  redis.call('HINCRBY', at(job, 'flying'), lane.name, 1)
  messages[#messages + 1] = celery_message(job.name, ticket, keys)
  job.out, lane.out, lane.waiting, lane.turn = job.out + 1, lane.out + 1, lane.waiting - #keys, now
  if lane.waiting > 0 then
    redis.call('HSET', at(job, 'turns'), lane.name, now)
  else
    redis.call('HDEL', at(job, 'turns'), lane.name)
    redis.call('SREM', at(job, 'lanes'), lane.name)
  end
end

-- Spreads the ready keys of this job's whole system over the free part of its window.
local function dispatch(of_job)
  local jobs = busy_jobs(of_job)
  if #jobs == 0 then return end
  local free, lanes, any_suspect = system_window(), {}, false
  for _, job in ipairs(jobs) do free = free - job.out end
  if free <= 0 then return end
  for _, job in ipairs(jobs) do
    for _, name in ipairs(redis.call('SMEMBERS', at(job, 'lanes'))) do
      lanes[#lanes + 1] = describe_lane(job, name)
      any_suspect = any_suspect or lanes[#lanes].suspect
    end
  end
  local suspect_free = math.max(1, system_window() - 1)
  if any_suspect then suspect_free = suspect_free - count_suspect_flights(jobs) end
  while free > 0 do
    local next
    for _, lane in ipairs(lanes) do
      local may = lane.waiting > 0 and lane.out < lane.window and
        (suspect_free > 0 or not lane.suspect)
      if may and (not next or goes_before(lane, next)) then next = lane end
    end
    if not next then return end
    local spread = math.ceil(next.waiting / math.min(free, next.window - next.out))
    send(next, math.min(next.job.batch, spread))
    free = free - 1
    if next.suspect then suspect_free = suspect_free - 1 end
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
      entry.since = entry.since or now
      entry.last = {verdict = 'failed', started = now,
        message = 'Its worker died or stalled ' .. entry.crashes .. ' times. See the worker logs.'}
      set_aside(job, key, entry, 'resting', math.random(1000, 10000 * math.min(entry.crashes, 30)))
    end
  end
end

-- After Redis's clock has stepped back, deadlines lie further ahead than they were ever set.
local function mend_deadlines(job)
  local leases, timers = at(job, 'leases'), at(job, 'timers')
  local far = now + request.lease + CLOCK_SLACK_MS
  for _, ticket in ipairs(redis.call('ZRANGEBYSCORE', leases, far, '+inf')) do
    local latest = now + (load(job, 'flights', ticket).lease or request.lease)
    redis.call('ZADD', leases, 'LT', latest, ticket)
  end

  local function mend(scored)
    local mended = false
    for i = 1, #scored, 2 do
      local key, entry = scored[i], load(job, 'entries', scored[i])
      local delay = entry.delay or REFUSAL_MS
      if tonumber(scored[i + 1]) > now + delay + CLOCK_SLACK_MS then
        entry.last.started = math.min(entry.last.started, now)
        set_aside(job, key, entry, entry.state, delay)
        mended = true
      end
    end
    return mended
  end
  -- A step moves every timer, so a sample shows it without reading them all at each sweep.
  if mend(redis.call('ZRANDMEMBER', timers, TIMERS_SAMPLED, 'WITHSCORES') or {}) then
    mend(redis.call('ZRANGE', timers, 0, -1, 'WITHSCORES'))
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
  flight.claimed, flight.lease = now, request.lease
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
      started = flight.claimed, explained = result.explained}
    local in_trouble = result.verdict == 'failed' or result.verdict == 'refused'
    entry.since = in_trouble and (entry.since or now) or nil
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
  local shortest = REFUSAL_MS
  local function sweep(job)
    mend_deadlines(job)
    for _, ticket in ipairs(due(job, 'leases')) do expire(job, ticket) end
    for _, key in ipairs(due(job, 'timers')) do
      local entry = load(job, 'entries', key)
      if entry.state == 'refused' then
        redis.call('HDEL', at(job, 'entries'), key)
        redis.call('ZREM', at(job, 'timers'), key)
      else
        shortest = math.min(shortest, entry.delay or shortest)
        make_ready(job, key, entry)
      end
    end
    dispatch(job)
  end
  for _, job in ipairs(request.jobs) do
    if redis.call('EXISTS', at(job, 'entries')) == 1 then sweep(job) end
  end
  return shortest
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

local reply = operations[operation]()
for _, message in ipairs(messages) do redis.call('LPUSH', request.queue, message) end
return reply
