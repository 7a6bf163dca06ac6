#include <algorithm>
#include <cmath>
#include <limits>

#include "embedding/sparse.hpp"
#include "neurocensus/embedding.hpp"

namespace neurocensus {
namespace embedding {
namespace {

constexpr std::int64_t sample_size = 30000;
constexpr std::int64_t block_size = 16384;

/// Some cells' counts of some genes, and those cells' depths.
struct Block {
  SparseRows counts;
  std::vector<double> depths;
};

/// The cells that have counts, numbered from 0.
class Cells {
 public:
  Cells(const CountsView& counts, const Runner& runner)
      : reader_(counts), totals_(counts.num_cells) {
    for_cells(reader_, sequence(counts.num_cells), runner, [&](std::int64_t i, Row row, int) {
      totals_[i] = std::accumulate(row.values, row.values + row.size, 0.0);
    });
    for (std::int32_t cell = 0; cell < counts.num_cells; ++cell) {
      if (totals_[cell] > 0) kept_.push_back(cell);
    }
    require(!kept_.empty(), "No cell has any counts.");
    mean_total_ =
        std::accumulate(totals_.begin(), totals_.end(), 0.0) / static_cast<double>(size());
  }

  [[nodiscard]] std::int64_t size() const { return length(kept_); }
  [[nodiscard]] std::int64_t original(std::int64_t i) const { return kept_[i]; }

  [[nodiscard]] Block read(const std::vector<std::int32_t>& cells,
                           const std::vector<std::int32_t>& genes) const {
    std::vector<std::int32_t> columns(reader_.num_genes(), -1);
    Block block;
    for (const std::int32_t gene : genes) {
      require(gene >= 0 && gene < reader_.num_genes(), "A gene index is out of range.");
      columns[gene] = static_cast<std::int32_t>(block.counts.num_columns++);
    }
    RowReader::Buffer buffer;
    for (const std::int32_t cell : cells) {
      const Row row = reader_.read(kept_[cell], buffer);
      for (std::int64_t i = 0; i < row.size; ++i) {
        if (columns[row.genes[i]] < 0) continue;
        block.counts.columns.push_back(columns[row.genes[i]]);
        block.counts.values.push_back(row.values[i]);
      }
      block.counts.offsets.push_back(length(block.counts.values));
      block.depths.push_back(totals_[kept_[cell]] / mean_total_);
    }
    return block;
  }

 private:
  RowReader reader_;
  std::vector<double> totals_;
  std::vector<std::int32_t> kept_;
  double mean_total_ = 0;
};

std::vector<double> turns_of(const Cells& cells, const std::vector<std::int32_t>& clusters) {
  const double count = 1.0 + std::max(0, *std::max_element(clusters.begin(), clusters.end()));
  std::vector<double> turns(cells.size());
  for (std::int64_t i = 0; i < cells.size(); ++i) turns[i] = clusters[cells.original(i)] / count;
  return turns;
}

}  // namespace
}  // namespace embedding

CellMap nbtsne(const CountsView& counts, const NbtsneOptions& options, const Execution& execution) {
  using namespace embedding;
  require(options.clusters.empty() || length(options.clusters) == counts.num_cells,
          "There must be one cluster for each cell, or none at all.");
  require(options.perplexity >= 1 && options.perplexity <= 1000,
          "perplexity must be between 1 and 1000.");
  const std::uint64_t seed = options.tsne.seed;
  const Cells cells(counts, Runner(execution));
  const std::vector<std::int32_t> sampled = spaced_sample(cells.size(), sample_size, seed);
  std::vector<std::int32_t> genes = options.genes;
  if (genes.empty()) {
    const Block whole = cells.read(sampled, sequence(counts.num_genes));
    genes = variable_genes(whole.counts.view(), whole.depths, options.num_genes, execution);
  }
  const Block sample = cells.read(sampled, genes);
  const CellSpace space(sample.counts.view(), sample.depths, options.space, execution);

  std::vector<float> values;
  values.reserve(cells.size() * space.num_dimensions());
  for (std::int64_t first = 0; first < cells.size(); first += block_size) {
    std::vector<std::int32_t> range(std::min(block_size, cells.size() - first));
    std::iota(range.begin(), range.end(), static_cast<std::int32_t>(first));
    const Block block = cells.read(range, genes);
    const std::vector<float> located = space.locate(block.counts.view(), block.depths, execution);
    values.insert(values.end(), located.begin(), located.end());
  }
  const PointsView points{values.data(), cells.size(), space.num_dimensions(), space.paired()};

  NeighbourOptions search;
  search.num_neighbours = static_cast<int>(std::ceil(3 * options.perplexity));
  search.seed = seed;
  Tsne tsne(calibrate(find_neighbours(points, search, execution), options.perplexity, execution),
            options.clusters.empty() ? principal_start(points, seed, execution)
                                     : circle_start(turns_of(cells, options.clusters), seed),
            options.tsne, execution);
  tsne.run(-1, execution);

  CellMap map{std::vector<float>(2 * counts.num_cells, std::numeric_limits<float>::quiet_NaN()),
              tsne.objective(execution).divergence};
  const std::vector<float> positions = tsne.positions();
  for (std::int64_t i = 0; i < cells.size(); ++i) {
    std::copy_n(&positions[2 * i], 2, &map.positions[2 * cells.original(i)]);
  }
  return map;
}

}  // namespace neurocensus
