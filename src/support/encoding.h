#pragma once

#include <string>
#include <string_view>

namespace fusewright {

void append_utf8(std::string& text, char32_t code_point);

// A text file's contents without a byte-order mark. UTF-16, as Windows saves it, is converted into `storage`.
std::string_view as_utf8(std::string_view bytes, std::string& storage);

// Text that is safe to print: control characters other than newline and tab become '?'.
std::string printable(std::string_view text);

// At most `limit` bytes, cut between characters, with "..." if any were dropped.
std::string shortened(std::string_view text, size_t limit);

}  // namespace fusewright
