#include <algorithm>
#include <cctype>
#include <map>
#include <set>

#include "assist/corpus/corpus.h"
#include "base/text.h"
#include "support/encoding.h"

namespace fusewright {
namespace {

constexpr size_t kMaxQueryBytes = 2000;
constexpr size_t kMaxQueryWords = 24;
// Ranking costs time for each match, and a word this common says little.
constexpr int64_t kMaxRanked = 12'000;
constexpr size_t kExcerptLines = 6;
constexpr size_t kExcerptLineBytes = 400;
constexpr char kMatchBegins = '\x01', kMatchEnds = '\x02';

bool is_stop_word(const std::string& word) {
  static const std::vector<std::string> kWords = split(
      "a an and are as at be by can do does for from how i in is it me my of on or should that the this to "
      "what when which why with",
      ' ');
  return std::ranges::count(kWords, word) > 0;
}

// Each run of text between spaces becomes a quoted phrase of its letters and digits, so that "cp.async" and
// "__shfl_sync" match as they are written, and nothing is read as FTS5's own syntax.
std::vector<std::string> phrases_of(std::string_view query) {
  std::string plain = to_lower(query.substr(0, kMaxQueryBytes));
  for (char& c : plain) {
    const auto byte = static_cast<unsigned char>(c);
    if (std::isalnum(byte) == 0 && byte < 0x80)
      c = c == '_' || c == '.' || c == ':' || c == '-' || c == '\'' ? ' ' : '\n';
  }
  std::vector<std::string> all, telling;
  size_t begin = 0, words = 0;
  for (size_t at = 0; at <= plain.size() && words < kMaxQueryWords; ++at) {
    if (at < plain.size() && plain[at] != '\n') continue;
    const std::string phrase(trim(std::string_view(plain).substr(begin, at - begin).substr(0, 100)));
    begin = at + 1;
    const std::string quoted = fmt::format("\"{}\"", phrase);
    if (phrase.empty() || std::ranges::count(all, quoted) > 0) continue;
    all.push_back(quoted);
    if (is_stop_word(phrase)) continue;
    telling.push_back(quoted);
    words += 1 + std::ranges::count(phrase, ' ');
  }
  return telling.empty() ? all : telling;
}

std::string without_marks(std::string text) {
  std::erase_if(text, [](char c) { return c == kMatchBegins || c == kMatchEnds; });
  return text;
}

// A long line, as in minified HTML, is cut to the part around its first match.
std::string excerpt_line(const std::string& line) {
  size_t begin = line.find(kMatchBegins);
  begin = line.size() <= kExcerptLineBytes || begin == std::string::npos || begin < 100 ? 0 : begin - 100;
  while (begin > 0 && (line[begin] & 0xC0) == 0x80) --begin;
  return (begin > 0 ? "..." : "") + shortened(without_marks(line.substr(begin)), kExcerptLineBytes);
}

// The few lines of a marked passage that hold the most different matches.
void choose_excerpt(std::string_view marked, SearchHit& hit) {
  const std::vector<std::string> lines = split(marked, '\n');
  std::vector<size_t> filled;
  for (size_t i = 0; i < lines.size(); ++i) {
    if (!trim(lines[i]).empty()) filled.push_back(i);
  }
  size_t best = 0, most = 0;
  for (size_t first = 0; first < filled.size(); ++first) {
    if (lines[filled[first]].find(kMatchBegins) == std::string::npos) continue;
    std::set<std::string> matches;
    for (size_t i = first; i < std::min(filled.size(), first + kExcerptLines); ++i) {
      const std::vector<std::string> parts = split(lines[filled[i]], kMatchBegins);
      for (size_t part = 1; part < parts.size(); ++part) {
        for (const std::string& word : split(parts[part].substr(0, parts[part].find(kMatchEnds)), ' '))
          matches.insert(to_lower(word.substr(0, 5)));
      }
    }
    if (matches.size() > most) std::tie(best, most) = std::pair(first, matches.size());
  }
  hit.line = hit.passage_line + static_cast<int>(filled.empty() ? 0 : filled[best]);
  for (size_t i = best; i < std::min(filled.size(), best + kExcerptLines); ++i)
    hit.excerpt += (i > best ? "\n" : "") + excerpt_line(lines[filled[i]]);
}

struct Ranked {
  int64_t id;
  double score;
  const CorpusSummary* corpus;
};

class Searcher {
 public:
  Searcher(const SqliteFile& database, std::vector<CorpusSummary> corpora, size_t limit)
      : database_(database), corpora_(std::move(corpora)), limit_(limit) {
    for (const CorpusSummary& corpus : corpora_) {
      first_ = std::min(first_, corpus.first_passage);
      end_ = std::max(end_, corpus.first_passage + corpus.passages);
    }
  }

  std::vector<SearchHit> find(const std::vector<std::string>& phrases) {
    const std::string all = join(phrases, " ");
    if (count(all) > kMaxRanked) collect(fmt::format("words : ({})", all), all);
    collect(all, all);
    if (phrases.size() == 1 || hits_.size() == limit_) return std::move(hits_);
    // Then any of the words: as many of the rarest as can be ranked quickly.
    std::multimap<int64_t, std::string> by_count;
    for (const std::string& phrase : phrases) by_count.emplace(count(phrase), phrase);
    std::vector<std::string> rarest;
    int64_t total = 0;
    for (const auto& [matches, phrase] : by_count) {
      if (total > 0 && total + matches > kMaxRanked) break;
      total += matches;
      rarest.push_back(phrase);
    }
    collect(join(rarest, " OR "), join(phrases, " OR "));
    return std::move(hits_);
  }

 private:
  int64_t count(const std::string& expression) const {
    SqliteStatement row = database_.prepare(
        "SELECT count(*) FROM (SELECT 1 FROM search(?) WHERE rowid >= ? AND rowid < ? LIMIT ?)");
    row.with(expression, first_, end_, kMaxRanked + 1).step();
    return row.integer(0);
  }

  void collect(const std::string& expression, const std::string& to_mark) {
    if (hits_.size() == limit_) return;
    std::vector<Ranked> ranked;
    // A word in a title counts eight times.
    SqliteStatement row =
        database_.prepare("SELECT rowid, -bm25(search, 8, 1) FROM search(?) WHERE rowid >= ? AND rowid < ?");
    for (row.with(expression, first_, end_); ranked.size() < kMaxRanked && row.step();) {
      const int64_t id = row.integer(0);
      const auto holds = [&](const CorpusSummary& corpus) {
        return id >= corpus.first_passage && id < corpus.first_passage + corpus.passages;
      };
      const auto corpus = std::ranges::find_if(corpora_, holds);
      if (corpus != corpora_.end() && !shown_.contains(id)) ranked.push_back({id, row.number(1), &*corpus});
    }
    std::ranges::stable_sort(ranked, std::greater(), &Ranked::score);
    for (size_t i = 0; i < std::min(ranked.size(), 10 * limit_) && hits_.size() < limit_; ++i)
      describe(ranked[i], to_mark);
  }

  void describe(const Ranked& ranked, const std::string& to_mark) {
    SqliteStatement row = database_.prepare(
        "SELECT source, title, licence, line, passages.body, highlight(search, 1, char(1), char(2))"
        " FROM search(?) JOIN passages ON id = search.rowid WHERE search.rowid = ?");
    if (!row.with(to_mark, ranked.id).step()) return;
    shown_.insert(ranked.id);
    SearchHit& hit = hits_.emplace_back(SearchHit{.corpus = ranked.corpus->name,
                                                  .origin = ranked.corpus->origin,
                                                  .source = std::string(row.text(0)),
                                                  .title = std::string(row.text(1)),
                                                  .licence = std::string(row.text(2)),
                                                  .passage_line = static_cast<int>(row.integer(3)),
                                                  .passage = std::string(row.text(4)),
                                                  .score = ranked.score});
    choose_excerpt(row.text(5), hit);
    // Repositories hold many copies of one function.
    if (std::ranges::count(hits_, hit.passage, &SearchHit::passage) > 1) hits_.pop_back();
  }

  const SqliteFile& database_;
  std::vector<CorpusSummary> corpora_;
  size_t limit_;
  int64_t first_ = INT64_MAX, end_ = 0;
  std::set<int64_t> shown_;
  std::vector<SearchHit> hits_;
};

}  // namespace

std::vector<SearchHit> CorpusIndex::search(std::string_view query, const std::vector<std::string>& names,
                                           int limit) const {
  const SqliteTransaction snapshot(database_, SqliteFile::Access::kRead);
  std::vector<CorpusSummary> chosen = names.empty() ? corpora() : std::vector<CorpusSummary>();
  for (const std::string& name : names) chosen.push_back(find(name));
  const std::vector<std::string> phrases = phrases_of(query);
  return phrases.empty() ? std::vector<SearchHit>()
                         : Searcher(database_, std::move(chosen), limit).find(phrases);
}

}  // namespace fusewright
