#pragma once

#include <string>
#include <vector>

#include "assist/corpus/documents.h"
#include "support/progress.h"

namespace fusewright {

// Where a corpus comes from: a git repository, or web pages.
struct CorpusSource {
  std::string name;
  std::string summary;
  std::string git;
  std::vector<std::string> folders;  // Of the repository; all of it if empty.
  std::vector<std::string> pages;    // Each brings the pages that it links to in or under its own folder.
  std::string licence;               // For files that have none of their own.

  std::string origin() const;  // Its address, without any password.
};

// The built-in list, with the user's corpus.toml laid over it.
std::vector<CorpusSource> corpus_sources();

Path corpus_sources_file();

bool is_git_url(std::string_view text);

// Fetches into `folder` with git or curl, which bring the user's own proxy settings and credentials.
std::vector<Document> download_source(const CorpusSource& source, const Path& folder, Progress& progress);

}  // namespace fusewright
