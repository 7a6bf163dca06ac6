#include <algorithm>
#include <cmath>
#include <limits>

#include "counts/scaled.hpp"
#include "neurocensus/embedding.hpp"

namespace neurocensus {
namespace embedding {
namespace {

constexpr std::int64_t sample_size = 30000;
constexpr std::int64_t block_size = 16384;

/// Some cells' counts of some genes, and those cells' depths and clusters.
struct Block {
  SparseRows counts;
  std::vector<double> depths;
  std::vector<std::int32_t> groups;

  [[nodiscard]] CellBlock view() const { return {counts.view(), depths, groups}; }
};

/// The cells that have counts, numbered from 0.
class Cells {
 public:
  Cells(const CountsView& counts, const std::vector<std::int32_t>& clusters, const Runner& runner)
      : reader_(counts), clusters_(clusters), totals_(counts.num_cells) {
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
      columns[gene] = static_cast<std::int32_t>(block.counts.num_genes++);
    }
    MemorySource::Buffer buffer;
    for (const std::int32_t cell : cells) {
      const Row row = reader_.read(kept_[cell], buffer);
      for (std::int64_t i = 0; i < row.size; ++i) {
        if (columns[row.genes[i]] < 0) continue;
        block.counts.genes.push_back(columns[row.genes[i]]);
        block.counts.values.push_back(row.values[i]);
      }
      block.counts.offsets.push_back(length(block.counts.values));
      block.depths.push_back(totals_[kept_[cell]] / mean_total_);
      if (!clusters_.empty()) block.groups.push_back(clusters_[kept_[cell]]);
    }
    return block;
  }

  /// Calls `visit` with all the cells, a block at a time.
  void scan(const std::vector<std::int32_t>& genes,
            const std::function<void(const CellBlock&)>& visit) const {
    for (std::int64_t first = 0; first < size(); first += block_size) {
      std::vector<std::int32_t> range(std::min(block_size, size() - first));
      std::iota(range.begin(), range.end(), static_cast<std::int32_t>(first));
      visit(read(range, genes).view());
    }
  }

  [[nodiscard]] std::int64_t num_clusters() const {
    return clusters_.empty()
               ? 0
               : std::int64_t{1} + *std::max_element(clusters_.begin(), clusters_.end());
  }

  /// Each cell's place round the circle.
  [[nodiscard]] std::vector<double> turns() const {
    const auto count = static_cast<double>(num_clusters());
    std::vector<double> result(size());
    for (std::int64_t i = 0; i < size(); ++i) result[i] = clusters_[kept_[i]] / count;
    return result;
  }

 private:
  MemorySource reader_;
  const std::vector<std::int32_t>& clusters_;
  std::vector<double> totals_;
  std::vector<std::int32_t> kept_;
  double mean_total_ = 0;
};

}  // namespace
}  // namespace embedding

CellMap nbtsne(const CountsView& counts, const NbtsneOptions& options, const Execution& execution) {
  using namespace embedding;
  require(options.clusters.empty() || length(options.clusters) == counts.num_cells,
          "There must be one cluster for each cell, or none at all.");
  require(options.perplexity >= 1 && options.perplexity <= 1000,
          "perplexity must be between 1 and 1000.");
  const std::uint64_t seed = options.tsne.seed;
  const Cells cells(counts, options.clusters, Runner(execution));
  const std::vector<std::int32_t> sampled = spaced_sample(cells.size(), sample_size, seed);
  std::vector<std::int32_t> genes = options.genes;
  if (genes.empty()) {
    genes = variable_genes(cells.read(sampled, sequence(counts.num_genes)).view(),
                           options.num_genes, execution);
  }
  const Block sample = cells.read(sampled, genes);
  const bool guided = cells.num_clusters() > 0 && options.space.can_use_groups();
  GroupProfiles profiles(guided ? cells.num_clusters() : 0, sample.counts.num_genes);
  if (guided) {
    cells.scan(genes,
               [&](const CellBlock& block) { profiles.add(block, options.space, execution); });
  }
  const CellSpace space(sample.view(), options.space, guided ? &profiles : nullptr, execution);
  std::vector<float> values;
  values.reserve(cells.size() * space.num_dimensions());
  cells.scan(genes, [&](const CellBlock& block) {
    const std::vector<float> located = space.locate(block, execution);
    values.insert(values.end(), located.begin(), located.end());
  });
  const PointsView points{values.data(), cells.size(), space.num_dimensions(), space.paired()};

  const double perplexity =
      std::clamp(static_cast<double>(cells.size() - 1) / 3, 1.0, options.perplexity);
  NeighbourOptions search;
  search.num_neighbours = static_cast<int>(std::ceil(3 * perplexity));
  search.seed = seed;
  Tsne tsne(calibrate(find_neighbours(points, search, execution), perplexity, execution),
            cells.num_clusters() < 3 ? principal_start(points, seed, execution)
                                     : circle_start(cells.turns(), seed),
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
