// Clusters and maps counts that stay on disk. Prints each cell's cluster, type, name, place on the
// map and latent factor, and the best marker of its cluster.
//
// The file holds a CSR matrix in native byte order: the numbers of cells and of genes, and the
// offsets (64-bit integers); the genes (32-bit integers); the counts (32-bit floats).

#include <algorithm>
#include <atomic>
#include <csignal>
#include <cstdint>
#include <fstream>
#include <iomanip>
#include <iostream>
#include <stdexcept>
#include <string>
#include <vector>

#include <neurocensus/cluster.hpp>
#include <neurocensus/embedding.hpp>
#include <neurocensus/factors.hpp>
#include <neurocensus/markers.hpp>

namespace nc = neurocensus;

namespace {

std::atomic<bool> interrupted{false};

/// Reads the offsets, and says where the rest lies.
nc::CountsFile describe(const std::string& path) {
  std::ifstream file(path, std::ios::binary);
  const auto next = [&] {
    std::int64_t number = 0;
    if (!file.read(reinterpret_cast<char*>(&number), sizeof number)) {
      throw std::runtime_error("Cannot read the sizes and offsets from " + path);
    }
    return number;
  };
  const std::int64_t num_cells = next();
  nc::CountsFile counts{next(), {next()}, {}, {}};
  for (std::int64_t cell = 0; cell < num_cells; ++cell) counts.offsets.push_back(next());
  const std::int64_t start = file.tellg();
  const std::int64_t size = counts.offsets.back();
  counts.indices = {path, nc::ElementType::int32, size, {start}};
  counts.values = {path, nc::ElementType::float32, size, {start + 4 * size}};
  return counts;
}

void analyse(const nc::CountSource& counts, bool paper, const nc::Execution& execution) {
  nc::ClusterOptions options;
  options.preset = paper ? nc::Preset::paper : nc::Preset::standard;
  const nc::Clustering found = nc::cluster(counts, {}, options, execution);
  const std::vector<std::int32_t>& labels = found.cells.labels;
  std::vector<std::string> genes;
  for (std::int64_t g = 0; g < counts.num_genes(); ++g) genes.push_back("Gene" + std::to_string(g));
  const std::vector<std::string> names = nc::cluster_names(counts, found, genes).clusters;

  nc::NbtsneOptions map_options = paper ? nc::NbtsneOptions::paper() : nc::NbtsneOptions();
  map_options.clusters = labels;
  map_options.selected_genes = found.model.genes;
  const nc::CellMap map = nc::nbtsne(counts, {}, map_options, execution);
  const nc::LatentFactors axes = nc::latent_factors(counts, {}, {}, {}, {}, execution);
  std::vector<std::int32_t> sound = labels;
  for (std::size_t cell = 0; cell < found.quality.flags.size(); ++cell) {
    if (found.quality.flags[cell] != nc::Flag::none) sound[cell] = nc::unassigned;
  }
  const nc::MarkerEffects effects =
      nc::marker_effects(nc::group_moments(counts, sound, {}, {}, execution), execution);

  std::cout << std::setprecision(17);
  for (std::size_t cell = 0; cell < labels.size(); ++cell) {
    if (const std::int32_t k = labels[cell]; k != nc::unassigned) {
      const auto own = effects.mean.begin() + k * counts.num_genes();
      std::cout << k << ',' << found.types[k] << ',' << names[k] << ',' << map.positions[2 * cell]
                << ',' << map.positions[2 * cell + 1] << ',' << axes.factors[cell] << ','
                << genes[std::max_element(own, own + counts.num_genes()) - own];
    }
    std::cout << '\n';
  }
}

}  // namespace

int main(int argc, char** argv) try {
  const std::string preset = argc == 3 ? argv[2] : "";
  if (preset != "standard" && preset != "paper") {
    throw std::invalid_argument("Usage: cluster_file COUNTS standard|paper");
  }
  std::signal(SIGINT, [](int) { interrupted = true; });
  nc::Execution execution;
  execution.progress = [](const nc::Progress& progress) {
    std::cerr << progress.stage << ' ' << progress.done << '\n';
  };
  execution.cancelled = [] { return interrupted.load(); };
  analyse(*nc::file_source(describe(argv[1])), preset == "paper", execution);
  return 0;
} catch (const nc::Cancelled&) {
  return 130;
} catch (const std::exception& error) {
  std::cerr << error.what() << '\n';
  return 2;
}
