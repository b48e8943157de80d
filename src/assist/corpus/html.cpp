// Reads HTML as a run of tags and text. Line breaks stay where they were, so that line numbers are the
// file's.
#include <algorithm>
#include <cctype>
#include <charconv>
#include <functional>
#include <map>
#include <utility>

#include "assist/corpus/passages.h"
#include "base/text.h"
#include "support/encoding.h"

namespace fusewright {
namespace {

struct Tag {
  std::string name;  // In lower case, with '/' if it closes.
  std::string_view source;
};

std::string_view attribute_of(const Tag& tag, std::string_view name) {
  const std::string key = fmt::format("{}=", name);
  size_t at = tag.source.find(key);
  while (at != std::string_view::npos && std::isspace(static_cast<unsigned char>(tag.source[at - 1])) == 0)
    at = tag.source.find(key, at + 1);
  if (at == std::string_view::npos) return {};
  const std::string_view value = tag.source.substr(at + key.size());
  if (value.starts_with('"') || value.starts_with('\'')) return value.substr(1, value.find(value[0], 1) - 1);
  return value.substr(0, value.find_first_of(" \t\n>"));
}

// Comments, scripts and styles arrive as single tags.
void scan_html(std::string_view html, const std::function<void(const Tag&)>& on_tag,
               const std::function<void(std::string_view)>& on_text) {
  while (!html.empty()) {
    const bool is_tag = html.size() > 1 && html[0] == '<' &&
                        (std::isalpha(static_cast<unsigned char>(html[1])) != 0 || html[1] == '/' ||
                         html[1] == '!' || html[1] == '?');
    if (!is_tag) {
      const std::string_view text = html.substr(0, html.find('<', 1));
      on_text(text);
      html.remove_prefix(text.size());
      continue;
    }
    Tag tag{to_lower(html.substr(1, html.substr(2, 12).find_first_of(" \t\n/>") + 1))};
    size_t end = 0;
    if (html.starts_with("<!--")) end = html.find("-->");
    if (tag.name == "script" || tag.name == "style")
      end = html.find(fmt::format("</{}", html.substr(1, tag.name.size())));
    tag.source = html.substr(0, std::min(html.find('>', end), html.size() - 1) + 1);
    on_tag(tag);
    html.remove_prefix(tag.source.size());
  }
}

void append_decoded(std::string& out, std::string_view text) {
  static const std::map<std::string_view, char32_t> kNamed{
      {"lt", '<'},       {"gt", '>'},       {"amp", '&'},      {"quot", '"'},     {"apos", '\''},
      {"nbsp", ' '},     {"para", 0xB6},    {"times", 0xD7},   {"ndash", 0x2013}, {"mdash", 0x2014},
      {"lsquo", 0x2018}, {"rsquo", 0x2019}, {"ldquo", 0x201C}, {"rdquo", 0x201D}, {"hellip", 0x2026},
      {"le", 0x2264},    {"ge", 0x2265}};
  for (size_t at = text.find('&'); at != std::string_view::npos; at = text.find('&')) {
    out += text.substr(0, at);
    text.remove_prefix(at + 1);
    const size_t end = text.substr(0, 10).find(';');
    const std::string_view name = text.substr(0, end == std::string_view::npos ? 0 : end);
    uint32_t code = kNamed.contains(name) ? kNamed.at(name) : 0;
    if (name.starts_with('#')) {
      const bool hex = name.starts_with("#x") || name.starts_with("#X");
      std::from_chars(name.data() + 1 + hex, name.data() + name.size(), code, hex ? 16 : 10);
    }
    append_utf8(out, code == 0 ? '&' : code < ' ' ? ' ' : code);
    if (code != 0) text.remove_prefix(end + 1);
  }
  out += text;
}

std::string on_one_line(std::string_view text) {
  std::string line;
  for (const char c : trim(text)) {
    const bool is_space = c == ' ' || c == '\n' || c == '\t';
    if (!is_space || !line.ends_with(' ')) line += is_space ? ' ' : c;
  }
  return line;
}

bool is_inline_tag(std::string_view name) {
  static constexpr std::string_view kInline[] = {"a",      "b",   "code", "em", "i",   "kbd", "span",
                                                 "strong", "sub", "sup",  "tt", "var", "wbr"};
  return std::ranges::count(kInline, name.substr(name.starts_with('/') ? 1 : 0)) > 0;
}

}  // namespace

std::vector<Boundary> html_boundaries(std::string_view html, std::string& text) {
  std::vector<Boundary> boundaries;
  Outline outline;
  std::string hidden_by;  // The open element whose contents are not the page's own.
  std::string_view last_id;
  int heading_level = 0;
  const auto keep_lines = [&](std::string_view source) {
    text.append(std::ranges::count(source, '\n'), '\n');
  };
  const auto on_tag = [&](const Tag& tag) {
    keep_lines(tag.source);
    if (!hidden_by.empty()) {
      if (tag.name == "/" + hidden_by || tag.name == "body") hidden_by.clear();
      return;
    }
    const bool is_permalink =
        tag.name == "a" && attribute_of(tag, "class").find("headerlink") != std::string_view::npos;
    if (is_permalink || tag.name == "title" || tag.name == "nav" || tag.name == "footer")
      hidden_by = tag.name;
    if (!is_inline_tag(tag.name) && !text.empty() && !text.ends_with('\n') && !text.ends_with(' '))
      text += ' ';
    if (const std::string_view id = attribute_of(tag, "id"); !id.empty() && tag.name != "span") last_id = id;
    if (tag.name.size() == 2 && tag.name[0] == 'h' && tag.name[1] >= '1' && tag.name[1] <= '6') {
      heading_level = tag.name[1] - '0';
      boundaries.push_back({text.size(), "", shortened(std::exchange(last_id, {}), 200)});
    } else if (heading_level > 0 && tag.name == fmt::format("/h{}", heading_level)) {
      boundaries.back().title =
          outline.enter(std::exchange(heading_level, 0), on_one_line(text.substr(boundaries.back().offset)));
    }
  };
  scan_html(html, on_tag, [&](std::string_view source) {
    hidden_by.empty() ? append_decoded(text, source) : keep_lines(source);
  });
  return boundaries;
}

std::vector<std::string> html_links(std::string_view html) {
  std::vector<std::string> links;
  const auto on_tag = [&](const Tag& tag) {
    if (tag.name == "a") append_decoded(links.emplace_back(), attribute_of(tag, "href"));
  };
  scan_html(html, on_tag, [](std::string_view /*text*/) {});
  return links;
}

}  // namespace fusewright
