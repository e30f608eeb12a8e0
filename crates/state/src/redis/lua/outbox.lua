-- How many due routes one claim looks at.
local MAX_ROUTES = 512

local function share(room) return room - math.floor(room / 4) end

-- `Queued::has_room` and `has_urgent_room` of shares.rs, for the `count` or the `bytes` of a queue.
local function has_room(queue, unit, added, limit, urgent)
  local used = call('HMGET', key('outbox', unit), queue.owner, queue.owner .. queue.route:sub(33))
  local owner, receiver, webhook = tonumber(used[1]) or 0, tonumber(used[2]) or 0, queue[unit]
  local eighth = math.floor(limit / 8)
  if urgent then
    return owner - eighth <= limit and receiver - eighth <= share(limit) and webhook - eighth <= share(share(limit))
  end
  local function part(held, room) return held == 0 and math.max(room, 0) or share(math.max(room, 0)) end
  local for_receiver = part(receiver, limit - (queue.failing and eighth or 0) - (owner - receiver))
  return webhook + added <= part(webhook, for_receiver - (receiver - webhook))
end

-- The remaining arguments are the notifications.
function operations.enqueue()
  local id, task, name = take()
  if flag() then task, name = take(), take() end
  local life, idle, route, version, stream, ended = number(), number(), take(), take(), take(), take()
  local urgent, max_count, max_bytes = flag(), number(), number()
  local webhook, owner, refusal = key('webhook', id), owner_for(id, task)
  if not owner then return refusal end
  if call('HGET', webhook, 'version') ~= version then return 'stale' end

  local queue, count, bytes = queue_of(id, owner), #ARGV - taken, 0
  for index = taken + 1, #ARGV do bytes = bytes + #ARGV[index] end
  reroute(queue, route)
  if count > 0 and not (has_room(queue, 'count', count, max_count, urgent) and has_room(queue, 'bytes', bytes, max_bytes, urgent)) then
    return queue.failing and 'full' or 'draining'
  end

  call('HSET', webhook, 'stream', stream, 'ended', ended)
  if task then call('HSET', webhook, 'task', task, 'name', name) end
  call('HINCRBY', webhook, 'version', 1)
  call('HINCRBY', webhook, 'next', count)
  for _ = 1, count do push(queue, now, take()) end
  renew(id, life, idle)
  return 'stored'
end

-- The sequence number of the head of a webhook's queue, and the queue.
local function head_of(id)
  local owner, following = unpack(call('HMGET', key('webhook', id), 'owner', 'next'))
  local queue = queue_of(id, owner)
  if owner and queue.count > 0 then return following - queue.count, queue end
end

-- Up to `most` members of a sorted set that are due. No retry waits ten minutes, so what is further
-- off than that and a lease was scheduled before the clock went back.
local function due_in(set, lease, most)
  local due = call('ZRANGEBYSCORE', set, digits(now + lease + 600000000), '+inf', 'LIMIT', 0, most)
  for _, member in ipairs(call('ZRANGEBYSCORE', set, '-inf', digits(now), 'LIMIT', 0, most - #due)) do
    due[#due + 1] = member
  end
  return due
end

-- Leases the queue of a route that has been due for longest. The reply is `Claimed` in outbox.rs.
local function lease_from(route, lease)
  local id = due_in(key('route', route), lease, 1)[1]
  if not id then return end
  local sequence, queue = head_of(id)
  if not sequence then
    schedule({ id = id, route = route })
    return remove_webhook(id)
  end
  schedule(queue, now + lease)
  local head = call('LINDEX', key('queue', id), 0)
  return { id, route, call('HGET', key('webhook', id), 'blob'), head:sub(9),
    math.max(0, certain - struct.unpack('>I8', head)), call('HINCRBY', key('queue-state', id), 'attempts', 1), sequence }
end

-- The remaining arguments are routes, each with its weight under way. See `InFlight` in shares.rs.
function operations.claim()
  local free, lease, weight_bytes = number(), number(), number()
  local busy, callers, receivers, claimed = {}, {}, {}, {}
  local function add(route, weight)
    local caller, receiver = route:sub(1, 32), route:sub(33)
    free, busy[route] = free - weight, (busy[route] or 0) + weight
    callers[caller], receivers[receiver] = (callers[caller] or 0) + weight, (receivers[receiver] or 0) + weight
  end
  for route in take do add(route, number()) end

  for _, member in ipairs(call('ZRANGE', earlier_queues, 0, MAX_ROUTES)) do
    call('ZREM', earlier_queues, member)
    queue_of(member:sub(1, 32), member:sub(33))
  end

  local turn = due_in(routes, lease, MAX_ROUTES)
  local crowded = #turn == MAX_ROUTES
  while #turn > 0 do
    local again = {}
    for _, route in ipairs(turn) do
      local larger = math.max(callers[route:sub(1, 32)] or 0, receivers[route:sub(33)] or 0)
      if 6 * (busy[route] or 0) + larger < free then
        local delivery = lease_from(route, lease)
        if delivery then
          claimed[#claimed + 1], again[#again + 1] = delivery, route
          add(route, 1 + math.floor((#delivery[3] + #delivery[4]) / weight_bytes))
        end
      elseif crowded and call('ZREM', routes, route) == 1 then
        -- Routes that must wait go to the back, or they would hide the others.
        call('ZADD', routes, digits(now), route)
      end
    end
    turn = again
  end
  return claimed
end

function operations.finish()
  local id = take()
  local sequence, queue = head_of(id)
  if sequence ~= number() then return end
  pop(queue)
  if queue.count > 0 then
    call('HDEL', key('queue-state', id), 'attempts', 'failing')
    schedule(queue, now)
  elseif call('HGET', key('webhook', id), 'task') == REPLACED then
    remove_webhook(id, queue.owner)
  end
end

function operations.retry()
  local id = take()
  local sequence, queue = head_of(id)
  if sequence ~= number() then return end
  schedule(queue, now + number())
  call('HSET', key('queue-state', id), 'failing', 1)
end

