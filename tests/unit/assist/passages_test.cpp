#include "assist/corpus/passages.h"

#include <gtest/gtest.h>

#include <random>

#include "assist/corpus/corpus.h"
#include "base/text.h"
#include "support/scratch.h"

namespace fusewright {
namespace {

std::string outline_of(const Path& file, std::string_view text) {
  return join(split_into_passages(file, text), "; ",
              [](const Passage& passage) { return fmt::format("{} {}", passage.line, passage.title); });
}

TEST(Passages, CudaIsSplitByFunction) {
  EXPECT_EQ(outline_of("a.cu", R"cu(#include <cuda.h>
namespace demo {
// Adds { carefully.
template <class T, int N = 4, bool B = (N > 2)>
__global__ void __launch_bounds__(256) add(T* x) {
#if FAST
  if (x) {
#else
  if (!x) {
#endif
    puts("}"); char c = '}'; int n = 1'000; puts(R"(}")");
  }
}
const int table[] = {1, 2};
struct Tile {
  Tile() : rows{4}, columns{8} {}
  int operator()(int i) const { return i; }
};
}
extern "C" { void last() {} }
)cu"),
            "1 ; 3 add; 14 Tile::Tile; 17 Tile::operator; 18 last");
}

TEST(Passages, PythonKeepsDecoratorsWithTheirFunction) {
  EXPECT_EQ(outline_of("a.py", R"py(import triton
@triton.autotune(
    configs=[],
)
@triton.jit
def kernel(
    x,
):
    """Text.
def not_a_function():
    """
    def inner(): pass

class Model:
    def forward(self): pass
)py"),
            "1 ; 2 kernel; 14 Model; 15 Model.forward");
}

TEST(Passages, ProseIsSplitBySection) {
  EXPECT_EQ(
      outline_of(
          "a.md",
          "# Top\r\nText\r\n```\r\n# comment\r\n```\r\n## Inner ##\r\nMore\r\n\r\nOther\r\n=====\r\nEnd"),
      "1 Top; 6 Top > Inner; 9 Other");
  EXPECT_EQ(outline_of("a.rst", "*****\nTitle\n*****\n\nText\n\nPart\n====\n\nMore\n"),
            "2 Title; 7 Title > Part");
}

TEST(Passages, HtmlKeepsItsLineNumbersAndLosesItsMarkup) {
  const std::vector<Passage> passages = split_into_passages(
      "a.html",
      "<html><title>Site</title><script>\nif (a<b) x='<h1>';</script>\n<nav>Menu</nav>\n<section "
      "id=\"s\"><h2>\nThe "
      "<code>mma</code> op<a class=\"headerlink\">#</a></h2><p>a &lt; b &#215; c & d</p>");
  ASSERT_EQ(passages.size(), 1);
  EXPECT_EQ(passages[0].title, "The mma op");
  EXPECT_EQ(passages[0].anchor, "s");
  EXPECT_EQ(passages[0].line, 5);
  EXPECT_EQ(passages[0].text, "The mma op a < b × c & d");
}

std::string random_soup(std::mt19937& random, int pieces) {
  static const std::vector<std::string> kPieces = split(
      "{|}|(|)|<|>|\"|'|\\|\n|\n\n| |#|# |#if|#else|//|/*|*/|R\"|def |class |@|\"\"\"|===|```|<h1>|</h1>|<a "
      "|<script|&|&#|;|,|"
      "=|word|struct |*|^|:|-|NEAR|AND|\xFF|é|\t|\r|<!--|id=",
      '|');
  std::string text;
  for (int i = 0; i < pieces; ++i) text += kPieces[random() % kPieces.size()];
  return text;
}

TEST(Passages, NoTextLosesWordsOrLines) {
  std::mt19937 random(1);
  const auto words_in = [](const std::string& text) {
    return split(replace_all(text, "word", "\x01"), '\x01').size() - 1;
  };
  for (int round = 0; round < 2000; ++round) {
    const std::string text = random_soup(random, 60);
    const std::vector<std::string> lines =
        split(replace_all(replace_all(text, "\r\n", "\n"), "\r", "\n"), '\n');
    split_into_passages("a.html", text);
    for (const char* file : {"a.cu", "a.py", "a.md", "a.rst"}) {
      size_t words = 0;
      for (const Passage& passage : split_into_passages(file, text)) {
        words += words_in(passage.text);
        ASSERT_NE(lines.at(passage.line - 1).find(split(passage.text, '\n')[0]), std::string::npos) << text;
      }
      ASSERT_EQ(words, words_in(text)) << file << text;
    }
  }
}

TEST(CorpusSearch, AnyTextIsAQuery) {
  const ScratchFolder scratch;
  const CorpusIndex index(SqliteFile::Access::kRead, scratch / "absent.sqlite");
  std::mt19937 random(2);
  for (int round = 0; round < 300; ++round) {
    const std::string noise = random_soup(random, 8) + std::string(round % 2, '\0');
    EXPECT_FALSE(index.search("swizzle " + noise, {}, 3).empty()) << noise;
  }
  EXPECT_TRUE(std::filesystem::is_empty(scratch.path()));
}

}  // namespace
}  // namespace fusewright
