#pragma once

#include <string>
#include <string_view>

#include "assist/llm/chat.h"

namespace fusewright {

size_t request_bytes(const ChatRequest& request);

// Cuts a conversation down to about `bytes`: first older tools' results, then the oldest exchanges, then the
// middles of what is left. The first message, the user's last, and the last exchange always stay, and no
// call loses its answer.
ChatRequest fitted_to(ChatRequest request, size_t bytes);

// The start and the end of a text, about `limit` bytes in all, around a line that says how much is missing.
std::string without_middle(std::string_view text, size_t limit);

}  // namespace fusewright
