#pragma once

namespace warpseal {

// net_af_packet has Linux reassemble IPv4 fragments for its sockets, and no argument turns that
// off. Linux matches fragments whatever interface they came from, so bytes from one port's wire
// could arrive at another port. A program that calls this function also gets a setsockopt() that
// leaves the request out.
//
// Asks Linux whether it reassembles for any packet socket of this process all the same.
bool linux_reassembles_fragments();

}  // namespace warpseal
