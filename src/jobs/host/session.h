#pragma once

#include <string_view>
#include <vector>

#include "registry/command.h"

namespace fusewright {

inline constexpr const char* kHostSessionCommand = "host-session";
inline constexpr std::string_view kHostGreeting = "fusewright host session 1\n";

// What ssh starts on a host. It writes the greeting, reads one line of HostSettings, and then serves the
// router's API for users on standard input and output. It asks for no token: ssh has checked the user.
void serve_host_session(const std::vector<Command>& commands);

}  // namespace fusewright
