#pragma once

#include <string>
#include <string_view>
#include <vector>

#include "base/files.h"

namespace fusewright {

// What a search finds: a section of prose, a function, or a part of either.
struct Passage {
  std::string title;   // "Memory > Bank conflicts", or "softmax_kernel".
  std::string anchor;  // Of an HTML section.
  int line = 1;        // Where `text` starts in its file. Its line breaks are the file's own.
  std::string text;
};

// Whether a file is of a kind that is indexed, by its name.
bool is_indexable(const Path& file);

// Together the passages hold all of the file's text, and none is longer than kMaxPassageBytes.
std::vector<Passage> split_into_passages(const Path& file, std::string_view text);

inline constexpr size_t kMaxPassageBytes = 6000;

// Where a passage begins. It ends where the next one does.
struct Boundary {
  size_t offset = 0;
  std::string title;
  std::string anchor;
  bool between_functions = false;  // Such code joins the next passage if it is only a line or two.
};

// One for each language, in order of offset.
std::vector<Boundary> prose_boundaries(std::string_view text, bool is_markdown);
std::vector<Boundary> cpp_boundaries(std::string_view text);
std::vector<Boundary> python_boundaries(std::string_view text);
std::vector<Boundary> html_boundaries(std::string_view html, std::string& text);  // Offsets are into `text`.

// The targets of a page's <a> tags.
std::vector<std::string> html_links(std::string_view html);

// Turns headings into titles that name the section above them too.
class Outline {
 public:
  std::string enter(int level, std::string_view heading);

 private:
  std::vector<std::pair<int, std::string>> open_;
};

}  // namespace fusewright
