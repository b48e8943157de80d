#include "assist/corpus/passages.h"

#include <algorithm>
#include <cctype>
#include <map>
#include <optional>
#include <utility>

#include "base/text.h"
#include "support/encoding.h"

namespace fusewright {
namespace {

constexpr size_t kFewLinesBytes = 100;

enum class Language { kMarkdown, kUnderlinedProse, kHtml, kCpp, kPython, kOther };

std::optional<Language> language_of(const Path& file) {
  static const std::map<std::string, Language> kLanguages = [] {
    const std::pair<Language, std::string_view> lists[] = {
        {Language::kMarkdown, ".md .markdown .mdx"},
        {Language::kUnderlinedProse, ".rst .txt"},
        {Language::kHtml, ".html .htm"},
        {Language::kCpp, ".c .cc .cpp .cxx .h .hh .hpp .hxx .inl .inc .cu .cuh .hip .cl .metal"},
        {Language::kPython, ".py .pyi"},
        {Language::kOther, ".ptx .s .mlir .td .adoc"}};
    std::map<std::string, Language> all;
    for (const auto& [language, extensions] : lists) {
      for (const std::string& extension : split(extensions, ' ')) all[extension] = language;
    }
    return all;
  }();
  if (file.filename() == "README") return Language::kMarkdown;
  const auto entry = kLanguages.find(to_lower(file.extension().string()));
  return entry == kLanguages.end() || file.filename() == "CMakeLists.txt" ? std::nullopt
                                                                          : std::optional(entry->second);
}

// At a blank line if there is one near the limit, else at a line's end or a space.
size_t length_of_first_part(std::string_view text) {
  if (text.size() <= kMaxPassageBytes) return text.size();
  for (const std::string_view gap : {"\n\n", "\n", " "}) {
    const size_t at = text.substr(0, kMaxPassageBytes).rfind(gap);
    if (at != std::string_view::npos && at > kMaxPassageBytes / 2) return at + gap.size();
  }
  size_t length = kMaxPassageBytes;
  while (length > kMaxPassageBytes - 3 && (text[length] & 0xC0) == 0x80) --length;
  return length;
}

std::vector<Passage> cut_at(std::string_view text, std::vector<Boundary> boundaries) {
  boundaries.insert(boundaries.begin(), Boundary{});
  std::vector<Passage> passages;
  int line = 1;
  for (size_t i = 0; i < boundaries.size(); ++i) {
    const size_t end = i + 1 < boundaries.size() ? boundaries[i + 1].offset : text.size();
    if (boundaries[i].between_functions && end - boundaries[i].offset < kFewLinesBytes &&
        i + 1 < boundaries.size()) {
      boundaries[i + 1].offset = boundaries[i].offset;
      continue;
    }
    for (std::string_view rest = text.substr(boundaries[i].offset, end - boundaries[i].offset);
         !rest.empty();) {
      const std::string_view part = rest.substr(0, length_of_first_part(rest));
      const auto has_words = [](unsigned char c) { return std::isalnum(c) != 0 || c >= 0x80; };
      if (std::ranges::any_of(part, has_words)) {
        const size_t blank = part.rfind('\n', part.find_first_not_of(" \t\n")) + 1;
        const std::string_view kept = part.substr(blank, part.find_last_not_of(" \t\n") + 1 - blank);
        passages.push_back({shortened(boundaries[i].title, 200), boundaries[i].anchor,
                            line + static_cast<int>(std::count(part.begin(), part.begin() + blank, '\n')),
                            std::string(kept)});
      }
      line += static_cast<int>(std::ranges::count(part, '\n'));
      rest.remove_prefix(part.size());
    }
  }
  return passages;
}

bool is_underline(std::string_view line, std::string_view marks) {
  return line.size() >= 3 && marks.find(line[0]) != std::string_view::npos &&
         line.find_first_not_of(line[0]) == std::string_view::npos;
}

}  // namespace

std::string Outline::enter(int level, std::string_view heading) {
  while (!open_.empty() && open_.back().first >= level) open_.pop_back();
  std::string title =
      open_.empty() ? std::string(heading) : fmt::format("{} > {}", open_.back().second, heading);
  open_.emplace_back(level, shortened(heading, 100));
  return title;
}

std::vector<Boundary> prose_boundaries(std::string_view text, bool is_markdown) {
  std::vector<Boundary> boundaries;
  Outline outline;
  std::string levels = is_markdown ? "=-" : "";  // Underlines rank in the order that they first appear.
  std::string_view fence, previous;
  bool previous_starts_paragraph = true;
  for (size_t at = 0, previous_at = 0; at < text.size();) {
    const size_t end = std::min(text.find('\n', at), text.size());
    std::string_view line = trim(text.substr(at, end - at));
    const size_t hashes = line.find_first_not_of('#');
    if (is_markdown && (line.starts_with("```") || line.starts_with("~~~")) && line.starts_with(fence)) {
      fence = fence.empty() ? line.substr(0, 3) : std::string_view();
      line = {};
    } else if (!fence.empty()) {
      line = {};
    } else if (text[at] == '#' && hashes <= 6 && line[hashes] == ' ') {
      const std::string_view heading = line.substr(hashes, line.find_last_not_of("# ") + 1 - hashes);
      boundaries.push_back({at, outline.enter(static_cast<int>(hashes), trim(heading))});
      line = {};
    } else if (is_underline(line, is_markdown ? "=-" : "=-~^*+#\"")) {
      if (!previous.empty() && previous_starts_paragraph) {
        if (levels.find(line[0]) == std::string::npos) levels += line[0];
        boundaries.push_back(
            {previous_at, outline.enter(static_cast<int>(levels.find(line[0])) + 1, previous)});
      }
      line = {};
    }
    previous_starts_paragraph = previous.empty();
    previous = line;
    previous_at = std::exchange(at, end + 1);
  }
  return boundaries;
}

bool is_indexable(const Path& file) { return language_of(file).has_value(); }

std::vector<Passage> split_into_passages(const Path& file, std::string_view text) {
  std::string unix_text = replace_all(text, "\r\n", "\n");
  std::ranges::replace(unix_text, '\r', '\n');
  // Control characters would reach a terminal, and two of them mark the matches of a search.
  unix_text = printable(unix_text);
  switch (const Language language = language_of(file).value_or(Language::kOther)) {
    case Language::kMarkdown:
    case Language::kUnderlinedProse:
      return cut_at(unix_text, prose_boundaries(unix_text, language == Language::kMarkdown));
    case Language::kHtml: {
      std::string plain;
      std::vector<Boundary> boundaries = html_boundaries(unix_text, plain);
      return cut_at(plain, std::move(boundaries));
    }
    case Language::kCpp:
      return cut_at(unix_text, cpp_boundaries(unix_text));
    case Language::kPython:
      return cut_at(unix_text, python_boundaries(unix_text));
    default:
      return cut_at(unix_text, {});
  }
}

}  // namespace fusewright
