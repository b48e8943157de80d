#pragma once

#include <span>
#include <string_view>

namespace fusewright {

// A file built into the program by fusewright_embed() in cmake/embed.cmake.
struct EmbeddedFile {
  std::string_view name;
  std::string_view contents;
};

std::string_view embedded_contents(std::span<const EmbeddedFile> files, std::string_view name);

}  // namespace fusewright
