#pragma once

#include <cstdint>
#include <optional>
#include <string>
#include <vector>

#include "assist/corpus/documents.h"
#include "support/progress.h"
#include "support/sqlite.h"

namespace fusewright {

inline constexpr std::string_view kGuideCorpus = "guide";

struct CorpusSummary {
  std::string name;
  std::string origin;  // A folder or an address.
  std::string updated;
  int64_t files = 0;
  int64_t passages = 0;
  int64_t first_passage = 0;  // A corpus's passages have consecutive ids.
};

struct SearchHit {
  std::string corpus, origin;
  std::string source;  // A path inside the corpus, or a URL.
  std::string title, licence;
  int line = 0;  // Of the excerpt's first line.
  std::string excerpt;
  int passage_line = 0;
  std::string passage;
  double score = 0;
};

// Every corpus of this user's, in one SQLite file. The built-in guide is always among them. A change is one
// transaction, so searches see the old corpus until the new one is whole, even if the writer is killed.
class CorpusIndex {
 public:
  // Opened only for reading, an index that does not exist yet is not created.
  explicit CorpusIndex(SqliteFile::Access access, const Path& file = default_file());
  static Path default_file();

  std::vector<CorpusSummary> corpora() const;

  // Files that cannot be indexed are named in `skipped`. Throws an input error if that leaves none.
  CorpusSummary replace(const std::string& name, const std::string& origin,
                        const std::vector<Document>& documents, std::vector<std::string>& skipped,
                        Progress& progress);
  void remove(const std::string& name);

  // Best first: passages with all of the query's words, then those with some. Any text is a query, and none
  // of it is an operator. `names` chooses corpora; all, if it is empty.
  std::vector<SearchHit> search(std::string_view query, const std::vector<std::string>& names,
                                int limit) const;

 private:
  CorpusSummary find(const std::string& name) const;
  void erase(const std::string& name);
  void install_guide();

  SqliteFile database_;
};

// Throws an input error unless a user's corpus may have this name.
void check_corpus_name(const std::string& name);

}  // namespace fusewright
