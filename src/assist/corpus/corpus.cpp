#include "assist/corpus/corpus.h"

#include <algorithm>
#include <cctype>

#include "assist/corpus/passages.h"
#include "base/checksum.h"
#include "base/embedded.h"
#include "base/error.h"
#include "base/text.h"
#include "support/encoding.h"
#include "support/settings.h"

namespace fusewright {

std::span<const EmbeddedFile> guide_files();

namespace {

constexpr int kIndexVersion = 1;
constexpr std::string_view kGuideLicence = "Apache-2.0";

// `words` is the title and the file's name, with the parts of camelCase names added.
constexpr const char* kIndexSchema = R"(
CREATE TABLE IF NOT EXISTS corpora(name TEXT PRIMARY KEY, origin TEXT, updated TEXT, files INTEGER,
                                   passages INTEGER, first_passage INTEGER, checksum TEXT);
CREATE TABLE IF NOT EXISTS passages(id INTEGER PRIMARY KEY, source TEXT, licence TEXT, line INTEGER, title TEXT,
                                    words TEXT, body TEXT);
CREATE VIRTUAL TABLE IF NOT EXISTS search USING fts5(words, body, content='passages', content_rowid='id',
                                                     tokenize='porter unicode61');
PRAGMA user_version = 1;
)";

std::string title_words(const std::string& title, const std::string& source) {
  std::string parts;
  for (size_t i = 0; i < title.size(); ++i) {
    if (i > 0 && std::islower(static_cast<unsigned char>(title[i - 1])) != 0 &&
        std::isupper(static_cast<unsigned char>(title[i])) != 0)
      parts += ' ';
    parts += title[i];
  }
  return fmt::format("{} {} {}", title, parts == title ? "" : parts, Path(source).stem().string());
}

class CorpusWriter {
 public:
  CorpusWriter(const SqliteFile& database, const std::string& name, const std::string& origin)
      : database_(database),
        passage_(database.prepare("INSERT INTO passages VALUES (?, ?, ?, ?, ?, ?, ?)")),
        entry_(database.prepare("INSERT INTO search(rowid, words, body) VALUES (?, ?, ?)")),
        summary_{.name = name, .origin = origin} {
    SqliteStatement row = database.prepare("SELECT coalesce(max(id), 0) + 1, date('now') FROM passages");
    row.step();
    summary_.first_passage = row.integer(0);
    summary_.updated = row.text(1);
  }

  void add(const Document& document, std::string_view text) {
    std::string licence = declared_licence(text);
    if (licence.empty()) licence = document.licence.empty() ? "unknown" : document.licence;
    for (const Passage& passage : split_into_passages(document.file, text)) {
      const int64_t id = summary_.first_passage + summary_.passages++;
      const bool is_anchored = !passage.anchor.empty() && document.name.starts_with("http");
      const std::string words = title_words(passage.title, document.name);
      passage_
          .with(id, is_anchored ? document.name + "#" + passage.anchor : document.name, licence, passage.line,
                passage.title, words, passage.text)
          .step();
      entry_.with(id, words, passage.text).step();
    }
    summary_.files += 1;
  }

  CorpusSummary finish(const std::string& checksum = "") {
    if (summary_.passages == 0) {
      throw input_error(
          "{} has no text to index, and the index is unchanged. Indexed are Markdown, reStructuredText, "
          "text, HTML, C, C++, CUDA, HIP, Python and PTX files",
          summary_.origin);
    }
    database_.prepare("INSERT INTO corpora VALUES (?, ?, ?, ?, ?, ?, ?)")
        .with(summary_.name, summary_.origin, summary_.updated, summary_.files, summary_.passages,
              summary_.first_passage, checksum)
        .step();
    return summary_;
  }

 private:
  const SqliteFile& database_;
  SqliteStatement passage_, entry_;
  CorpusSummary summary_;
};

// Empty if the file was added, else why not.
std::string add_document(const Document& document, CorpusWriter& writer) {
  std::string bytes, converted;
  try {
    std::error_code ignored;
    const auto size = std::filesystem::file_size(document.file, ignored);
    if (!ignored && size > kMaxDocumentBytes) return "it is larger than 16 MiB";
    bytes = read_file(document.file);
  } catch (const Error&) {
    return "it cannot be read";
  }
  const std::string_view text = as_utf8(bytes, converted);
  if (text.substr(0, 8192).find('\0') != std::string_view::npos) return "it is not text";
  writer.add(document, text);
  return "";
}

SqliteFile open_index_file(SqliteFile::Access access, const Path& file) {
  if (access == SqliteFile::Access::kRead && !std::filesystem::exists(file))
    return {":memory:", SqliteFile::Access::kWrite};
  std::filesystem::create_directories(file.parent_path());
  return {file, SqliteFile::Access::kWrite};  // Even a reader may have to bring the guide up to date.
}

}  // namespace

Path CorpusIndex::default_file() { return data_folder() / "corpus.sqlite"; }

CorpusIndex::CorpusIndex(SqliteFile::Access access, const Path& file)
    : database_(open_index_file(access, file)) {
  int64_t version = 0;
  try {
    SqliteStatement row = database_.prepare("PRAGMA user_version");
    version = row.step() ? row.integer(0) : 0;
  } catch (const Error& error) {
    throw Error(error.fault(), fmt::format("{}: {}. If it is damaged, delete it and add the corpora again",
                                           file.string(), error.what()));
  }
  if (version > kIndexVersion)
    throw input_error("{} was written by a newer Fusewright. Upgrade to read it", file.string());
  if (version == 0)
    database_.execute(fmt::format("PRAGMA journal_mode = WAL; BEGIN IMMEDIATE; {} COMMIT;", kIndexSchema));
  install_guide();
}

void CorpusIndex::install_guide() {
  const std::string identity =
      checksum(join(guide_files(), "", [](const EmbeddedFile& file) { return checksum(file.contents); }));
  if (database_.prepare("SELECT 1 FROM corpora WHERE name = ? AND checksum = ?")
          .with(kGuideCorpus, identity)
          .step())
    return;
  SqliteTransaction transaction(database_, SqliteFile::Access::kWrite);
  erase(std::string(kGuideCorpus));
  CorpusWriter writer(database_, std::string(kGuideCorpus), "built in");
  for (const EmbeddedFile& file : guide_files())
    writer.add({file.name, std::string(file.name), std::string(kGuideLicence)}, file.contents);
  writer.finish(identity);
  transaction.commit();
}

std::vector<CorpusSummary> CorpusIndex::corpora() const {
  std::vector<CorpusSummary> all;
  SqliteStatement row = database_.prepare(
      "SELECT name, origin, updated, files, passages, first_passage FROM corpora ORDER BY name");
  while (row.step()) {
    all.push_back({std::string(row.text(0)), std::string(row.text(1)), std::string(row.text(2)),
                   row.integer(3), row.integer(4), row.integer(5)});
  }
  return all;
}

CorpusSummary CorpusIndex::find(const std::string& name) const {
  const std::vector<CorpusSummary> all = corpora();
  const auto found = std::ranges::find(all, name, &CorpusSummary::name);
  if (found != all.end()) return *found;
  throw input_error(
      "there is no corpus '{}' here; there are: {}. `fusewright corpus list` shows what can be downloaded",
      name, join(all, ", ", [](const CorpusSummary& corpus) { return corpus.name; }));
}

void CorpusIndex::erase(const std::string& name) {
  for (const CorpusSummary& corpus : corpora()) {
    if (corpus.name != name) continue;
    for (const char* sql : {"INSERT INTO search(search, rowid, words, body) SELECT 'delete', id, words, body "
                            "FROM passages WHERE id >= ? AND id < ?",
                            "DELETE FROM passages WHERE id >= ? AND id < ?"}) {
      database_.prepare(sql).with(corpus.first_passage, corpus.first_passage + corpus.passages).step();
    }
    database_.prepare("DELETE FROM corpora WHERE name = ?").with(name).step();
  }
}

CorpusSummary CorpusIndex::replace(const std::string& name, const std::string& origin,
                                   const std::vector<Document>& documents, std::vector<std::string>& skipped,
                                   Progress& progress) {
  check_corpus_name(name);
  progress.stage(fmt::format("Indexing {} files", documents.size()));
  database_.execute("PRAGMA cache_size = -65536");
  SqliteTransaction transaction(database_, SqliteFile::Access::kWrite);
  erase(name);
  CorpusWriter writer(database_, name, origin);
  for (size_t i = 0; i < documents.size(); ++i) {
    progress.advance(static_cast<int64_t>(i), static_cast<int64_t>(documents.size()));
    if (const std::string why = add_document(documents[i], writer); !why.empty())
      skipped.push_back(documents[i].name + ": " + why);
  }
  CorpusSummary summary = writer.finish();
  database_.execute("INSERT INTO search(search) VALUES ('optimize')");
  transaction.commit();
  return summary;
}

void CorpusIndex::remove(const std::string& name) {
  check_corpus_name(name);
  SqliteTransaction transaction(database_, SqliteFile::Access::kWrite);
  erase(find(name).name);
  transaction.commit();
  database_.execute("VACUUM");
}

void check_corpus_name(const std::string& name) {
  if (name == kGuideCorpus) throw input_error("'{}' is the built-in guide, which cannot be changed", name);
  const auto allowed = [](unsigned char c) {
    return std::isalnum(c) != 0 || c == '-' || c == '_' || c == '.';
  };
  if (name.empty() || name.size() > 64 || !std::ranges::all_of(name, allowed)) {
    throw input_error("a corpus's name is 1 to 64 letters, digits, '-', '_' and '.', not '{}'",
                      printable(shortened(name, 80)));
  }
}

}  // namespace fusewright
