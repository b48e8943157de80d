#pragma once

#include <string>
#include <string_view>
#include <vector>

#include "base/files.h"

namespace fusewright {

// A file that is to be indexed.
struct Document {
  Path file;
  std::string name;  // As a search shows it: a path inside its corpus, or a URL.
  std::string licence;
};

inline constexpr size_t kMaxDocumentBytes = size_t{16} << 20;
inline constexpr size_t kMaxDocuments = 200'000;

// The indexable files under `root`, or under those of its `folders` if any are named, in order of name. Links
// and hidden files are left out. Each has the licence of the nearest licence file above it, or else
// `licence`.
std::vector<Document> documents_under(const Path& root, const std::vector<std::string>& folders,
                                      const std::string& licence);

// What a file's SPDX-License-Identifier line says; empty if it has none.
std::string declared_licence(std::string_view text);

// The name of a well-known licence, from its text; empty for any other.
std::string recognised_licence(std::string_view text);

}  // namespace fusewright
