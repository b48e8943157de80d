#include "commands/corpus.h"

#include <algorithm>

#include "assist/corpus/corpus.h"
#include "assist/corpus/sources.h"
#include "base/error.h"
#include "base/text.h"
#include "support/encoding.h"
#include "support/scratch.h"
#include "support/table.h"

namespace fusewright {
namespace {

Json corpus_json(const CorpusSummary& corpus) {
  return {{"name", corpus.name},
          {"origin", corpus.origin},
          {"updated", corpus.updated},
          {"files", corpus.files},
          {"passages", corpus.passages}};
}

Report run_corpus_list(const Arguments& /*arguments*/, Progress& /*progress*/) {
  const std::vector<CorpusSummary> corpora = CorpusIndex(SqliteFile::Access::kRead).corpora();
  Report report{.data = {{"schema_version", 1}, {"corpora", Json::array()}, {"downloadable", Json::array()}}};
  Table indexed, others;
  indexed.add({"corpus", "files", "passages", "updated", "from"});
  for (const CorpusSummary& corpus : corpora) {
    report.data["corpora"].push_back(corpus_json(corpus));
    indexed.add({corpus.name, std::to_string(corpus.files), std::to_string(corpus.passages),
                 corpus.name == kGuideCorpus ? "" : corpus.updated, corpus.origin});
  }
  for (const CorpusSource& source : corpus_sources()) {
    report.data["downloadable"].push_back(
        {{"name", source.name}, {"summary", source.summary}, {"origin", source.origin()}});
    if (std::ranges::count(corpora, source.name, &CorpusSummary::name) > 0) continue;
    others.add({"  " + source.name, source.summary.empty() ? source.origin() : source.summary});
  }
  report.text = fmt::format("{}\nTo download (add your own to {}):\n{}", indexed.render(),
                            corpus_sources_file().string(), others.render());
  return report;
}

Report index_documents(const std::string& name, const std::string& origin,
                       const std::vector<Document>& documents, Progress& progress) {
  std::vector<std::string> skipped;
  const CorpusSummary corpus =
      CorpusIndex(SqliteFile::Access::kWrite).replace(name, origin, documents, skipped, progress);
  Report report{
      .data = {{"schema_version", 1}, {"corpus", corpus_json(corpus)}, {"skipped", skipped}},
      .text = fmt::format("Indexed {} as {} passages from {} files.\n", name, corpus.passages, corpus.files)};
  for (size_t i = 0; i < std::min<size_t>(10, skipped.size()); ++i)
    report.text += printable("Skipped " + skipped[i]) + "\n";
  if (skipped.size() > 10)
    report.text += fmt::format("and {} more; --json lists them\n", skipped.size() - 10);
  return report;
}

Report download_and_index(const CorpusSource& source, Progress& progress) {
  check_corpus_name(source.name);
  const ScratchFolder scratch;
  return index_documents(source.name, source.origin(), download_source(source, scratch.path(), progress),
                         progress);
}

Report run_corpus_download(const Arguments& arguments, Progress& progress) {
  const std::vector<CorpusSource> sources = corpus_sources();
  const auto source = std::ranges::find(sources, arguments.text("name"), &CorpusSource::name);
  if (source != sources.end()) return download_and_index(*source, progress);
  throw input_error("there is no source '{}'; there are: {}. Add your own to {}", arguments.text("name"),
                    join(sources, ", ", [](const CorpusSource& known) { return known.name; }),
                    corpus_sources_file().string());
}

Report run_corpus_add(const Arguments& arguments, Progress& progress) {
  const std::string name = arguments.text("name"), from = arguments.text("source");
  const std::string licence = arguments.has("licence") ? arguments.text("licence") : "";
  if (is_git_url(from))
    return download_and_index(
        {.name = name, .git = from, .folders = arguments.texts("folder"), .licence = licence}, progress);
  check_corpus_name(name);
  if (!std::filesystem::exists(from)) throw input_error("{} is neither a folder nor a git URL", from);
  const Path root = std::filesystem::canonical(from);
  return index_documents(name, root, documents_under(root, arguments.texts("folder"), licence), progress);
}

Report run_corpus_remove(const Arguments& arguments, Progress& /*progress*/) {
  const std::string name = arguments.text("name");
  CorpusIndex(SqliteFile::Access::kRead).remove(name);
  return {{{"schema_version", 1}, {"removed", name}}, fmt::format("Removed {}.\n", name)};
}

Report run_corpus_search(const Arguments& arguments, Progress& /*progress*/) {
  const std::string query = join(arguments.texts("query"), " ");
  const bool full = arguments.flag("full");
  const int limit = static_cast<int>(std::min<int64_t>(arguments.integer("limit"), 100));
  Report report{.data = {{"schema_version", 1}, {"query", query}, {"results", Json::array()}}};
  for (const SearchHit& hit :
       CorpusIndex(SqliteFile::Access::kRead).search(query, arguments.texts("corpus"), limit)) {
    const int line = full ? hit.passage_line : hit.line;
    const std::string& excerpt = full ? hit.passage : hit.excerpt;
    report.data["results"].push_back({{"corpus", hit.corpus},
                                      {"origin", hit.origin},
                                      {"source", hit.source},
                                      {"line", line},
                                      {"title", hit.title},
                                      {"licence", hit.licence},
                                      {"score", hit.score},
                                      {"excerpt", excerpt}});
    report.text += printable(fmt::format("{}{}\n{}: {}{}{} ({})\n{}\n", report.text.empty() ? "" : "\n",
                                         hit.title.empty() ? hit.source : hit.title, hit.corpus, hit.source,
                                         hit.source.starts_with("http") ? " line " : ":", line, hit.licence,
                                         indent(excerpt, "    ")));
  }
  if (report.text.empty())
    report.text = "Nothing was found. `fusewright corpus list` shows what can be downloaded.\n";
  return report;
}

}  // namespace

std::vector<Command> corpus_commands() {
  const Option name{
      .name = "name", .help = "The corpus", .value_name = "NAME", .positional = true, .required = true};
  return {
      {.name = "corpus list",
       .summary = "List the indexed corpora, and those that can be downloaded",
       .example = "fusewright corpus list",
       .run = run_corpus_list},
      {.name = "corpus download",
       .summary = "Download and index a documentation set or a kernel repository",
       .example = "fusewright corpus download triton",
       .options = {name},
       .run = run_corpus_download},
      {.name = "corpus add",
       .summary = "Index a folder or a git repository, or index it again",
       .example = "fusewright corpus add my-kernels ./kernels",
       .options =
           {name,
            {.name = "source",
             .help = "A folder, a file or a git URL",
             .value_name = "PATH|GIT-URL",
             .positional = true,
             .required = true},
            {.name = "folder", .help = "Only this part of it", .value_name = "FOLDER", .repeated = true},
            {.name = "licence", .help = "For files that have none of their own", .value_name = "NAME"}},
       .run = run_corpus_add},
      {.name = "corpus search",
       .summary = "Search the built-in tuning guide and every indexed corpus",
       .example = "fusewright corpus search \"shared memory bank conflicts\"",
       .options = {{.name = "query",
                    .help = "Words or a question; put -- before one that starts with a dash",
                    .value_name = "QUERY",
                    .positional = true,
                    .required = true,
                    .repeated = true},
                   {.name = "corpus",
                    .help = "Only this corpus",
                    .value_name = "NAME",
                    .short_name = 'c',
                    .repeated = true},
                   {.name = "limit",
                    .kind = OptionKind::kInteger,
                    .help = "How many results, up to 100",
                    .default_value = "5",
                    .minimum = 1},
                   {.name = "full", .kind = OptionKind::kFlag, .help = "Give whole passages, not excerpts"}},
       .run = run_corpus_search},
      {.name = "corpus remove",
       .summary = "Remove a corpus from the index",
       .example = "fusewright corpus remove triton",
       .options = {name},
       .run = run_corpus_remove}};
}

}  // namespace fusewright
