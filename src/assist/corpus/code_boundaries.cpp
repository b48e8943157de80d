// Finds functions without parsing, so that any text, however broken, is split somehow.
#include <algorithm>
#include <cctype>
#include <utility>

#include "assist/corpus/passages.h"
#include "base/text.h"

namespace fusewright {
namespace {

bool is_word_character(char c) { return std::isalnum(static_cast<unsigned char>(c)) != 0 || c == '_'; }

// Words that take brackets in a declaration but do not name it.
bool is_specifier(std::string_view word) {
  static constexpr std::string_view kWords[] = {"alignas",  "decltype", "noexcept",
                                                "requires", "sizeof",   "__declspec"};
  return (word.starts_with("__") && word.ends_with("__")) || std::ranges::count(kWords, word) > 0;
}

class CppScanner {
 public:
  explicit CppScanner(std::string_view text) : text_(text) {}

  std::vector<Boundary> scan() {
    while (at_ < text_.size()) {
      if (skip_comment_or_literal()) continue;
      if (!is_word_character(text_[at_])) {
        take_mark(text_[at_++]);
        continue;
      }
      const size_t begin = at_;
      while (at_ < text_.size() && is_word_character(text_[at_])) ++at_;
      if (body_depth_ == 0) take_word(text_.substr(begin, at_ - begin));
    }
    return std::move(boundaries_);
  }

 private:
  // What has been seen of a declaration outside any function.
  struct Declaration {
    std::string_view last_word, function, type;
    bool names_type_next = false, is_scope = false, assigns = false;
    int round_depth = 0, angle_depth = 0;
  };

  void skip_past(std::string_view end, size_t from) {
    const size_t found = text_.find(end, from);
    at_ = found == std::string_view::npos ? text_.size() : found + end.size();
  }

  // To the end of the line, or of the quotation if one is given.
  void skip_escaped(char quote) {
    for (++at_; at_ < text_.size() && text_[at_] != '\n' && text_[at_] != quote;)
      at_ += text_[at_] == '\\' ? 2 : 1;
    at_ = std::min(at_ + 1, text_.size());
  }

  bool skip_comment_or_literal() {
    const std::string_view rest = text_.substr(at_);
    const bool follows_word = at_ > 0 && is_word_character(text_[at_ - 1]);
    if (rest.starts_with("//")) {
      skip_escaped('\n');
    } else if (rest.starts_with("/*")) {
      skip_past("*/", at_ + 2);
    } else if (rest[0] == '#') {
      take_directive(trim(rest.substr(1, 12)));
    } else if (rest[0] == '"' && follows_word && text_[at_ - 1] == 'R') {
      skip_past(fmt::format("){}\"", rest.substr(1, rest.substr(1, 16).find('(')).substr(0, 16)), at_);
    } else if (rest[0] == '"' || (rest[0] == '\'' && !follows_word)) {
      skip_escaped(rest[0]);
    } else {
      return false;
    }
    return true;
  }

  // Each branch of a condition may open the same brace, so each starts from the same depth.
  void take_directive(std::string_view directive) {
    if (directive.starts_with("if")) depths_at_if_.push_back(body_depth_);
    if (directive.starts_with("el") && !depths_at_if_.empty()) body_depth_ = depths_at_if_.back();
    if (directive.starts_with("endif") && !depths_at_if_.empty()) depths_at_if_.pop_back();
    skip_escaped('\n');
    if (body_depth_ == 0 && declaration_.last_word.empty()) start_ = at_;
  }

  void take_word(std::string_view word) {
    Declaration& seen = declaration_;
    const bool outermost = seen.round_depth == 0 && seen.angle_depth == 0;
    const bool is_keyword = word == "struct" || word == "class" || word == "union";
    if (outermost && seen.names_type_next && !is_specifier(word)) seen.type = word;
    if (outermost && !is_specifier(word)) seen.names_type_next = is_keyword;
    if (outermost && (is_keyword || word == "namespace"))
      seen = {.names_type_next = is_keyword, .is_scope = true};
    if (outermost && word == "operator") seen.function = word;
    seen.last_word = word;
  }

  void take_mark(char mark) {
    if (body_depth_ > 0) {
      body_depth_ += (mark == '{') - (mark == '}');
      if (body_depth_ == 0) close_body();
      return;
    }
    Declaration& seen = declaration_;
    const bool outermost = seen.round_depth == 0 && seen.angle_depth == 0;
    if (mark == '(' && outermost && seen.function.empty() && !is_specifier(seen.last_word))
      seen.function = seen.last_word;
    if (mark == '=' && outermost && seen.function.empty()) seen.assigns = true;
    if (seen.round_depth == 0 && seen.function.empty())
      seen.angle_depth = std::max(0, seen.angle_depth + (mark == '<') - (mark == '>'));
    seen.round_depth = std::max(0, seen.round_depth + (mark == '(') - (mark == ')'));
    if (mark == ';') next_declaration();
    if (mark == '{' && seen.round_depth == 0) open_brace();
    if (mark == '}' && seen.round_depth == 0) {
      if (!scopes_.empty()) scopes_.pop_back();
      next_declaration();
    }
  }

  void open_brace() {
    const Declaration& seen = declaration_;
    if (seen.function.empty() && (seen.is_scope || seen.last_word == "extern")) {
      if (!seen.type.empty()) mark_between(seen.type);
      scopes_.push_back(seen.type);
      next_declaration();
      return;
    }
    body_depth_ = 1;
    if (seen.function.empty() || seen.assigns || in_function_) return;
    in_function_ = true;
    mark(type_name().empty() ? std::string(seen.function)
                             : fmt::format("{}::{}", type_name(), seen.function));
  }

  void close_body() {
    // In "Tile() : rows{4}, columns{8} {}", only the last braces are the body.
    const size_t next = text_.find_first_not_of(" \t\n", at_);
    if (next != std::string_view::npos && (text_[next] == ',' || text_[next] == '{')) return;
    next_declaration();
    if (std::exchange(in_function_, false)) mark_between(type_name());
  }

  void next_declaration() {
    declaration_ = {};
    start_ = at_;
  }

  std::string_view type_name() const { return scopes_.empty() ? std::string_view() : scopes_.back(); }
  void mark(std::string title) { boundaries_.push_back({start_, std::move(title)}); }
  void mark_between(std::string_view type) { boundaries_.push_back({start_, std::string(type), "", true}); }

  std::string_view text_;
  size_t at_ = 0;
  size_t start_ = 0;  // Of the declaration, with the comments before it.
  int body_depth_ = 0;
  bool in_function_ = false;
  Declaration declaration_;
  std::vector<std::string_view> scopes_;
  std::vector<int> depths_at_if_;
  std::vector<Boundary> boundaries_;
};

// The triple quote that is still open after `line`, given the one that was open before it.
std::string_view open_quote_after(std::string_view line, std::string_view open) {
  for (size_t at = 0; at + 3 <= line.size(); ++at) {
    if (open.empty() && line[at] == '#') break;
    const std::string_view three = line.substr(at, 3);
    if (open.empty() ? three != "\"\"\"" && three != "'''" : three != open) continue;
    open = open.empty() ? three : std::string_view();
    at += 2;
  }
  return open;
}

}  // namespace

std::vector<Boundary> cpp_boundaries(std::string_view text) { return CppScanner(text).scan(); }

std::vector<Boundary> python_boundaries(std::string_view text) {
  constexpr size_t kNone = std::string_view::npos;
  std::vector<Boundary> boundaries;
  std::string_view quote, class_name;
  size_t function_indent = kNone;  // Of the `def` that we are inside.
  size_t preamble = kNone;         // Where the decorators and comments before the next statement begin.
  bool decorated = false;
  for (size_t at = 0, end = 0; at < text.size(); at = end + 1) {
    end = std::min(text.find('\n', at), text.size());
    const std::string_view line = text.substr(at, end - at);
    const size_t indent = line.find_first_not_of(" \t");
    const bool quoted = !std::exchange(quote, open_quote_after(line, quote)).empty();
    if (quoted || indent == kNone || (function_indent != kNone && indent > function_indent)) continue;
    std::string_view statement = line.substr(indent);
    if (statement.starts_with("async ")) statement.remove_prefix(6);
    if (statement.starts_with('@') || statement.starts_with('#')) {
      preamble = std::min(preamble, at);
      decorated = decorated || statement.starts_with('@');
      continue;
    }
    const bool is_function = statement.starts_with("def "), is_class = statement.starts_with("class ");
    if (!is_function && !is_class && (decorated || statement.starts_with(')'))) continue;
    const size_t begin = std::min(std::exchange(preamble, kNone), at);
    decorated = false;
    const bool left_function = std::exchange(function_indent, is_function ? indent : kNone) != kNone;
    if (indent == 0) class_name = {};
    if (is_function || is_class) {
      statement = trim(statement.substr(is_function ? 4 : 6));
      const std::string_view name = statement.substr(0, statement.find_first_of("([: "));
      boundaries.push_back(
          {begin, class_name.empty() ? std::string(name) : fmt::format("{}.{}", class_name, name)});
      if (is_class && indent == 0) class_name = name;
    } else if (left_function) {
      boundaries.push_back({begin, std::string(class_name), "", true});
    }
  }
  return boundaries;
}

}  // namespace fusewright
