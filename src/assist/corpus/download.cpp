#include <algorithm>
#include <deque>
#include <set>

#include "assist/corpus/passages.h"
#include "assist/corpus/sources.h"
#include "base/error.h"
#include "base/text.h"
#include "support/encoding.h"
#include "support/process.h"
#include "support/settings.h"

namespace fusewright {
namespace {

constexpr size_t kMaxPages = 1000;

std::string without_password(std::string url) {
  const size_t host = url.find("://");
  if (host == std::string::npos) return url;
  const size_t at = url.substr(0, url.find('/', host + 3)).rfind('@');
  return at == std::string::npos ? url : url.erase(host + 3, at - host - 2);
}

ProcessResult run_fetcher(std::vector<std::string> command) {
  if (!find_program(command[0]))
    throw environment_error("downloading needs {}, which is not installed", command[0]);
  return run_process({.command = std::move(command),
                      .environment = {{"GIT_TERMINAL_PROMPT", "0"}, {"GIT_LFS_SKIP_SMUDGE", "1"}}});
}

Error download_failure(const std::string& url, const ProcessResult& result) {
  const std::string said = result.timed_out
                               ? "it took over an hour"
                               : replace_all(last_lines(result.output, 3), url, without_password(url));
  return environment_error("{} could not be downloaded, and the index is unchanged:\n{}",
                           without_password(url), printable(indent(said, "  ")));
}

// The page that a link names, if it lies in or under `scope`. Both of those are addresses of folders.
std::optional<std::string> linked_page(const std::string& scope, const std::string& folder,
                                       std::string link) {
  link.resize(std::min(link.find_first_of("#?"), link.size()));
  const size_t path_begin = scope.find('/', scope.find("://") + 3);
  const std::string site = scope.substr(0, path_begin);
  if (link.starts_with(site + "/")) link.erase(0, site.size());
  if (link.empty() || link.starts_with("//") || link.find_first_of(": \\") != std::string::npos)
    return std::nullopt;
  std::string page = site + (Path(folder.substr(path_begin)) / link).lexically_normal().string();
  if (page.ends_with('/')) page += "index.html";
  const std::string name = Path(page).filename();
  const bool is_listing = name == "genindex.html" || name == "search.html" || name == "contents.html";
  return page.starts_with(scope) && name.ends_with(".html") && !is_listing ? std::optional(page)
                                                                           : std::nullopt;
}

void download_pages(const std::string& first, const CorpusSource& source, const Path& folder,
                    std::vector<Document>& documents, Progress& progress) {
  if (!first.starts_with("http://") && !first.starts_with("https://"))
    throw input_error("'{}' is not an http or https address", first);
  const std::string start = std::ranges::count(first, '/') == 2 ? first + "/" : first;
  const auto folder_of = [](const std::string& url) { return url.substr(0, url.rfind('/') + 1); };
  std::set<std::string> seen{start.ends_with('/') ? start + "index.html" : start};
  for (std::deque<std::string> waiting{start}; !waiting.empty(); waiting.pop_front()) {
    const std::string url = waiting.front();
    progress.advance(static_cast<int64_t>(seen.size() - waiting.size()), static_cast<int64_t>(seen.size()));
    const Path file = folder / fmt::format("{}{}", documents.size(),
                                           is_indexable(url) ? Path(url).extension().string() : ".html");
    const ProcessResult result = run_fetcher({"curl",
                                              "--fail",
                                              "--silent",
                                              "--show-error",
                                              "--location",
                                              "--compressed",
                                              "--globoff",
                                              "--proto",
                                              "=http,https",
                                              "--connect-timeout",
                                              "30",
                                              "--speed-time",
                                              "60",
                                              "--speed-limit",
                                              "100",
                                              "--max-filesize",
                                              std::to_string(kMaxDocumentBytes),
                                              "--output",
                                              file,
                                              "--url",
                                              url});
    // A dead link is the site's own fault. Any other failure would leave the corpus with holes.
    if (!result.status.succeeded() && url != start && result.output.find("error: 404") != std::string::npos)
      continue;
    if (!result.status.succeeded()) throw download_failure(url, result);
    documents.push_back({file, without_password(url), source.licence});
    if (file.extension() != ".html") continue;
    for (const std::string& link : html_links(read_file(file))) {
      const std::optional<std::string> page = linked_page(folder_of(start), folder_of(url), link);
      if (page && seen.insert(*page).second) waiting.push_back(*page);
    }
    if (seen.size() > kMaxPages)
      throw input_error("{} leads to more than {} pages; name a deeper folder", without_password(start),
                        kMaxPages);
  }
}

}  // namespace

std::string CorpusSource::origin() const { return without_password(git.empty() ? pages.at(0) : git); }

bool is_git_url(std::string_view text) {
  const auto schemes = {"https://", "http://", "ssh://", "git://", "file://", "git@"};
  return std::ranges::any_of(schemes, [&](std::string_view scheme) { return text.starts_with(scheme); });
}

std::vector<Document> download_source(const CorpusSource& source, const Path& folder, Progress& progress) {
  progress.stage("Downloading " + source.origin());
  std::vector<Document> documents;
  for (const std::string& page : source.pages) download_pages(page, source, folder, documents, progress);
  if (source.git.empty()) return documents;
  const ProcessResult result = run_fetcher({"git", "-c", "protocol.ext.allow=never", "clone", "--quiet",
                                            "--depth=1", "--", source.git, folder / "checkout"});
  if (!result.status.succeeded()) throw download_failure(source.git, result);
  return documents_under(folder / "checkout", source.folders, source.licence);
}

}  // namespace fusewright
