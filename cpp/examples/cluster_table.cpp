// Clusters a table of counts, and prints each cell's cluster and type.
//
// The table is plain text: the number of cells and of genes, then each cell's counts in turn.

#include <atomic>
#include <csignal>
#include <cstdint>
#include <fstream>
#include <iostream>
#include <iterator>
#include <stdexcept>
#include <string>
#include <vector>

#include <neurocensus/cluster.hpp>

namespace nc = neurocensus;

namespace {

std::atomic<bool> interrupted{false};

struct Table {
  std::int64_t num_cells = 0;
  std::int64_t num_genes = 0;
  std::vector<float> values;
};

Table read_table(const std::string& path) {
  std::ifstream file(path);
  Table table;
  if (!(file >> table.num_cells >> table.num_genes)) {
    throw std::runtime_error("Cannot read the number of cells and of genes from " + path);
  }
  table.values.assign(std::istream_iterator<float>(file), {});
  return table;
}

nc::Clustering cluster_table(const Table& table, nc::Preset preset) {
  nc::CountsView counts;  // Borrows the values, whose number the library checks.
  counts.num_cells = table.num_cells;
  counts.num_genes = table.num_genes;
  counts.layout = nc::Layout::dense_by_cell;
  counts.values = table.values;

  nc::ClusterOptions options;
  options.preset = preset;

  nc::Execution execution;
  execution.progress = [](const nc::Progress& progress) {
    std::cerr << progress.stage << ' ' << progress.done << '\n';
  };
  execution.cancelled = [] { return interrupted.load(); };

  return nc::cluster(*nc::memory_source(counts), nc::Design{}, options, execution);
}

}  // namespace

int main(int argc, char** argv) try {
  const std::string preset = argc == 3 ? argv[2] : "";
  if (preset != "standard" && preset != "paper") {
    throw std::invalid_argument("Usage: cluster_table TABLE standard|paper");
  }
  const Table table = read_table(argv[1]);
  std::signal(SIGINT, [](int) { interrupted = true; });
  const nc::Clustering result =
      cluster_table(table, preset == "paper" ? nc::Preset::paper : nc::Preset::standard);
  for (const std::int32_t label : result.cells.labels) {
    std::cout << label << ' ' << (label == nc::unassigned ? label : result.types[label]) << '\n';
  }
  return 0;
} catch (const nc::Cancelled&) {
  return 130;
} catch (const std::exception& error) {
  std::cerr << error.what() << '\n';
  return 2;
}
