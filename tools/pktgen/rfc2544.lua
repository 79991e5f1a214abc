-- Throughput without loss (RFC 2544 section 26.1) through a warpseal gateway, for Pktgen's -f.
-- Port 0 faces the gateway's plain port, and port 1 its cipher port. docs/line-rate.md has the
-- settings, which come from the environment.

local function setting(name, default)
  local value = os.getenv("WARPSEAL_" .. name) or default
  return value or error("set WARPSEAL_" .. name, 0)
end

local function number_setting(name, default)
  local number = tonumber(setting(name, default))
  return number and number > 0 and number or error("WARPSEAL_" .. name .. " must be over 0", 0)
end

local SEND, RECEIVE = 0, 1
local SOURCE, DESTINATION = "198.18.0.2", "198.19.0.2"
local FROM_PORT, TO_PORT = 49184, 7 -- appendix C.2.6.4
local IMIX = { 64, 594, 64, 594, 64, 1518, 64, 594, 64, 594, 64, 64 }
local PREAMBLE_AND_GAP = 20
local BURST = 32
local MIN_PERCENT = 0.01
local LINK_PATIENCE = 60 -- seconds

local function seconds_now()
  local file = assert(io.open("/proc/uptime"))
  local seconds = file:read("n")
  file:close()
  return seconds
end

local function encrypted_by_gateway()
  local where = setting("METRICS", "127.0.0.1:9737")
  if not where:match("^[%w.:%[%]-]+$") then error("WARPSEAL_METRICS must be HOST:PORT", 0) end
  local page = assert(io.popen("curl -gfs --noproxy '*' -m 10 'http://" .. where .. "/metrics'"))
  local sum
  for line in page:lines() do
    local count = line:match('^warpseal_tunnel_packets_total{.*,direction="encrypt"} (%S+)$')
    if count then sum = (sum or 0) + tonumber(count) end
  end
  page:close()
  return sum or error("curl finds no tunnel in the metrics at " .. where, 0)
end

local function counts()
  local ports = pktgen.portStats(SEND .. "," .. RECEIVE, "port")
  return ports[SEND].opackets, ports[RECEIVE].ipackets, encrypted_by_gateway()
end

-- A memif client cannot start before its server, so the daemon may come second. Pktgen looks at a
-- link again only when it draws its screen.
local function line_bits_per_second()
  for _ = 1, LINK_PATIENCE do
    local megabits = pktgen.linkState(tostring(SEND))[SEND]:match("UP%-(%d+)")
    if megabits then return 1e6 * megabits end
    pktgen.screen("on")
    pktgen.delay(1000)
    pktgen.screen("off")
  end
  error("port 0 has no link, so nothing can be sent", 0)
end

-- Returns the mean length on the wire.
local function choose_frames(name)
  local port, gateway = tostring(SEND), setting("GATEWAY_MAC", "02:00:00:00:00:01")
  if name == "imix" then
    local sum = 0
    for i, size in ipairs(IMIX) do
      pktgen.seq(i - 1, port, gateway, "02:00:00:00:00:03", DESTINATION, SOURCE .. "/24", FROM_PORT,
        TO_PORT, "ipv4", "udp", 1, size)
      sum = sum + size
    end
    pktgen.set(port, "seq_cnt", #IMIX)
    return sum / #IMIX + PREAMBLE_AND_GAP
  end
  local size = math.tointeger(tonumber(name))
  if not size or size < 64 or size > 1518 then error("a size is from 64 to 1518, or imix", 0) end
  pktgen.set(port, "seq_cnt", 0)
  pktgen.set_mac(port, "dst", gateway)
  pktgen.set_ipaddr(port, "src", SOURCE .. "/24")
  pktgen.set_ipaddr(port, "dst", DESTINATION)
  pktgen.set_proto(port, "udp")
  pktgen.set(port, "sport", FROM_PORT)
  pktgen.set(port, "dport", TO_PORT)
  pktgen.set(port, "size", size)
  return size + PREAMBLE_AND_GAP
end

-- Returns the frames a second that really went, or nil if any was lost. Where a port is full
-- Pktgen waits, so a trial also fails if it has not sent all its frames in time.
local function trial(percent, line_per_second)
  local port, seconds = tostring(SEND), number_setting("SECONDS", "10")
  local asked = line_per_second * percent / 100
  local count = BURST * math.ceil(math.min(asked * seconds, 4e9) / BURST)
  local sent_before, received_before, encrypted_before = counts()
  pktgen.set(port, "txburst", BURST)
  pktgen.set(port, "count", count)
  pktgen.set(port, "rate", string.format("%.6f", percent))
  local start = seconds_now()
  pktgen.start(port)
  repeat
    pktgen.delay(20)
  until pktgen.isSending(port)[SEND] == "n" or seconds_now() > start + 1.02 * seconds + 0.1
  local took, was_cut_short = seconds_now() - start, pktgen.isSending(port)[SEND] ~= "n"
  pktgen.stop(port)
  pktgen.delay(2000) -- section 23; Pktgen also reads its counters only once a second

  local sent, received, encrypted = counts()
  sent, received = sent - sent_before, received - received_before
  encrypted = encrypted - encrypted_before
  print(string.format("  %8.4f%% of line: %d due, %d sent, %d encrypted, %d received", percent,
    count, sent, encrypted, received))
  if sent == 0 then error("nothing was sent", 0) end
  if encrypted > sent then error("the gateway encrypted more than was sent", 0) end
  if received > encrypted then error("more arrived than the gateway encrypted", 0) end
  return not was_cut_short and received == count and math.min(asked, count / took) or nil
end

local function search(line_per_second)
  local resolution = number_setting("RESOLUTION", "1") / 100
  local percent = math.min(100, number_setting("MOST_PERCENT", "100"))
  local passed, failed, best = 0, percent, nil
  repeat
    local rate = trial(percent, line_per_second)
    if rate then passed, best = percent, rate else failed = percent end
    percent = (passed + failed) / 2
  until failed - passed <= resolution * failed or percent < MIN_PERCENT
  return best
end

local function measure(report)
  report:write("frame,mpps,gbps,percent_of_line\n")
  local line_bits = line_bits_per_second()
  pktgen.delay(4000) -- for the other link, and the gateway's ARP announcements
  for name in setting("SIZES", "64,128,256,512,1024,1280,1518,imix"):gmatch("[^, ]+") do
    print("frames of " .. name)
    local bits = 8 * choose_frames(name)
    local line = line_bits / bits
    local rate = search(line) or error("frames of " .. name .. " were lost at every rate", 0)
    local row = string.format("%s,%.4f,%.3f,%.2f", name, rate / 1e6, rate * bits / 1e9,
      100 * rate / line)
    print(row)
    report:write(row, "\n"):flush()
  end
end

pktgen.screen("off")
local is_sound, why = pcall(function()
  local report = assert(io.open(setting("REPORT", "rfc2544.csv"), "w"))
  measure(report)
  report:close()
end)
pktgen.stop("all")
print(is_sound and "PASSED" or "FAILED: " .. why)
os.execute("stty sane 2>/dev/null")
os.exit(is_sound) -- pktgen.quit() always exits with 0
