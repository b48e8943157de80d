#pragma once

// The words that pass between the loop and the model.

#include <optional>
#include <string>

#include "assist/challenge/challenge.h"

namespace fusewright {

// The first request, in about `bytes`. `verdict` is the judge's on the kernel to beat.
ChatRequest opening_request(const Challenge& challenge, const Report& verdict, size_t bytes);

// The last whole code block that holds a kernel of this form, or else the last whole one.
std::optional<std::string> proposed_source(std::string_view reply, Challenge::Form form);

// What a proposal needs that only the judge provides, if anything. It would pass, and then fail in use.
std::optional<std::string> what_it_leans_on(std::string_view source, const Challenge& challenge);

}  // namespace fusewright
