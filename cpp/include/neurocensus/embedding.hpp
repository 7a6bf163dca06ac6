#pragma once

// nbtSNE: a two-dimensional map of cells (Harris et al. 2018).
//
// `nbtsne` does everything. Its stages are open too, for counts that come in blocks, or for
// neighbours found elsewhere:
//
//   variable_genes -> (GroupProfiles) -> CellSpace -> find_neighbours -> calibrate -> Tsne
//
// Bad arguments throw `std::invalid_argument`.

#include <cstdint>
#include <memory>
#include <optional>
#include <vector>

#include "neurocensus/cell_block.hpp"
#include "neurocensus/source.hpp"

namespace neurocensus {

/// How two cells' depth-scaled counts x are compared.
enum class Metric : std::uint8_t {
  /// The sum over genes of (x_i - x_j)(ln p_i - ln p_j), with p = x/(x + r). When denoising, the
  /// squared distance after 2 sqrt(r) asinh(sqrt(x/r)), which it approaches for near cells, with
  /// genes and components weighted by their noise.
  negative_binomial,
  euclidean,      ///< The squared distance between the x.
  log_euclidean,  ///< The squared distance between the ln(1 + x).
};

struct SpaceOptions {
  Metric metric = Metric::negative_binomial;
  /// Principal components kept. More resolve more types, and let in more noise. 0 turns denoising
  /// off, as in the article, and costs one or two floats for every gene of every cell.
  int num_components = 50;
  double dispersion = 2;  ///< The negative binomial's r: variance is m + m^2/r.
  /// Added to x in the negative binomial metric. This is Anscombe's value; the article has 0.1.
  double pseudocount = 0.375;
  std::uint64_t seed = 0;

  [[nodiscard]] bool can_use_groups() const {
    return metric == Metric::negative_binomial && num_components != 0;
  }
};

/// Borrowed coordinates, one row per cell.
struct PointsView {
  const float* values = nullptr;
  std::int64_t num_cells = 0;
  std::int64_t num_dimensions = 0;
  /// If true a row is [a, b], and the distance is (a_i - a_j).(b_i - b_j), where b grows with a.
  /// Otherwise it is the squared Euclidean distance.
  bool paired = false;
};

/// Up to `count` genes that vary most beyond counting noise, in increasing order.
[[nodiscard]] std::vector<std::int32_t> variable_genes(const CellBlock& cells, std::int64_t count,
                                                       const Execution& execution = {});

/// Sums of variance-stabilised counts over each group. Cells may be added in blocks of any size.
struct GroupProfiles {
  GroupProfiles(std::int64_t group_count, std::int64_t gene_count);
  void add(const CellBlock& cells, const SpaceOptions& options = {},
           const Execution& execution = {});

  std::int64_t num_genes;
  std::vector<double> sums;  ///< Groups x genes.
  std::vector<double> sizes;
};

namespace embedding {
struct Projection;
}

/// Turns counts into the coordinates in which neighbours are sought.
class CellSpace {
 public:
  /// Learns the principal components, if any, from `sample`. Some 30,000 cells are plenty.
  ///
  /// Principal components miss small groups that differ in few genes. `profiles` of all the cells
  /// add up to 200 axes along which the groups' means differ. Each cell is measured against means
  /// that leave it out, so groups that do not really differ are not drawn apart.
  explicit CellSpace(const CellBlock& sample, const SpaceOptions& options = {},
                     const GroupProfiles* profiles = nullptr, const Execution& execution = {});

  /// The space as plain arrays, and back.
  [[nodiscard]] Arrays tables() const;
  explicit CellSpace(const Arrays& tables);

  [[nodiscard]] std::int64_t num_dimensions() const;
  [[nodiscard]] bool paired() const;  ///< See `PointsView`.

  /// Cells x `num_dimensions()` coordinates for any cells with the sample's genes. Each must have
  /// the group under which it was added to the profiles, or none if it was not.
  [[nodiscard]] std::vector<float> locate(const CellBlock& cells,
                                          const Execution& execution = {}) const;

 private:
  SpaceOptions options_;
  std::int64_t num_genes_;
  std::shared_ptr<const embedding::Projection> projection_;
};

struct NeighbourOptions {
  int num_neighbours = 45;  ///< Lowered to the number of other cells. Use 3 x perplexity.
  /// Cells compared with each cell. Time grows in step; the search is exact with no more cells.
  std::int64_t num_candidates = 12000;
  std::uint64_t seed = 0;
};

/// Cells x `num_neighbours` tables, nearest first. No cell is its own neighbour.
struct Neighbours {
  std::int64_t num_cells = 0;
  int num_neighbours = 0;
  std::vector<std::int32_t> cells;
  std::vector<float> distances;  ///< Squared distances, or divergences.
};

[[nodiscard]] Neighbours find_neighbours(const PointsView& points,
                                         const NeighbourOptions& options = {},
                                         const Execution& execution = {});

/// A symmetric sparse matrix of probabilities that sum to 1, as CSR.
struct Affinities {
  std::vector<std::int64_t> offsets;
  std::vector<std::int32_t> cells;
  std::vector<float> values;
};

/// Scales each cell's exp(-lambda distance) to the given perplexity, and symmetrises.
[[nodiscard]] Affinities calibrate(const Neighbours& neighbours, double perplexity,
                                   const Execution& execution = {});

/// A start with each cell on the unit circle, at 2 pi x its entry of `turns`, slightly jittered.
[[nodiscard]] std::vector<float> circle_start(const std::vector<double>& turns, std::uint64_t seed);

/// A start from the first two principal components of `points`.
[[nodiscard]] std::vector<float> principal_start(const PointsView& points, std::uint64_t seed,
                                                 const Execution& execution = {});

/// How the forces between all pairs of cells are summed.
enum class Repulsion : std::uint8_t {
  automatic,     ///< Exact up to 3,000 cells.
  exact,         ///< Time grows with the square of the number of cells.
  interpolated,  ///< Cubic splines on a grid, convolved by FFT. Time grows in step with cells.
};

struct TsneOptions {
  int early_iterations = 250;      ///< With exaggerated attraction, while groups find their places.
  int iterations = 500;            ///< After those.
  double early_exaggeration = 12;  ///< Factor on the attraction in the early iterations.
  double exaggeration = 1;         ///< The same afterwards. Higher values tighten the groups.
  Repulsion repulsion = Repulsion::automatic;
  std::uint64_t seed = 0;
};

struct TsneObjective {
  double divergence = 0;        ///< Kullback-Leibler, from the affinities to the map's, in nats.
  std::vector<float> gradient;  ///< Cells x 2.
};

/// Minimises the t-SNE objective. It may be run in several goes, with the same result as in one.
class Tsne {
 public:
  /// `start` is cells x 2. Nothing is borrowed.
  Tsne(const Affinities& affinities, const std::vector<float>& start,
       const TsneOptions& options = {}, const Execution& execution = {});
  Tsne(Tsne&& other) noexcept;
  Tsne& operator=(Tsne&& other) noexcept;
  ~Tsne();

  /// Takes `count` more steps, or all that remain if it is negative.
  void run(int count = -1, const Execution& execution = {});

  [[nodiscard]] std::vector<float> positions() const;  ///< Cells x 2.
  [[nodiscard]] TsneObjective objective(const Execution& execution = {}) const;

 private:
  class State;
  std::unique_ptr<State> state_;
};

struct NbtsneOptions {
  static constexpr int automatic = -1;

  /// The genes to map. If there are none: `selected_genes`, such as a model's, provided that there
  /// are `min_selected` of them; failing that, `num_genes` chosen by `variable_genes`.
  std::vector<std::int32_t> genes;
  std::vector<std::int32_t> selected_genes;
  std::int64_t min_selected = 100;
  std::int64_t num_genes = 2000;
  /// Each cell's cluster, numbered from 0 in the tree's leaf order, or -1. May be empty.
  std::vector<std::int32_t> clusters;
  bool guided = true;  ///< When denoising, add the axes along which the clusters differ.
  /// Start with the clusters round a circle, rather than from principal components. By default it
  /// does if there are three or more.
  std::optional<bool> on_circle;
  std::vector<float> start;  ///< Cells x 2, to start from instead.
  PointsView points;         ///< Coordinates to map instead of the counts.
  double perplexity = 15;    ///< Effective neighbours per cell. Time and memory grow in step.
  /// Lay out only about this many cells, with small clusters topped up, and put each other cell
  /// beside the likest of them in its cluster. Much faster, but blind to finer detail. 0 means all.
  std::int64_t max_cells = 0;
  /// Each cell's total over the design's genes, if known. It spares a pass over the counts.
  std::vector<float> totals;
  /// An `automatic` number of components is 50, or 20 beside guided axes.
  SpaceOptions space{Metric::negative_binomial, automatic};
  TsneOptions tsne;

  /// The article's divergence on the selected genes, without denoising.
  [[nodiscard]] static NbtsneOptions paper();
};

struct CellMap {
  std::vector<float> positions;  ///< Cells x 2; NaN for a cell that is empty or left out.
  double divergence = 0;
  // What the options came to, for these counts.
  std::vector<std::int32_t> genes;
  std::int64_t num_laid_out = 0;
  int num_components = 0;
  double perplexity = 0;
  bool guided = false;
  bool on_circle = false;
};

/// Maps cells from their raw counts. The shifts between batches, measured within the clusters, are
/// removed.
[[nodiscard]] CellMap nbtsne(const CountSource& counts, const Design& design = {},
                             const NbtsneOptions& options = {}, const Execution& execution = {});

[[nodiscard]] inline CellMap nbtsne(const CountsView& counts, const NbtsneOptions& options = {},
                                    const Execution& execution = {}) {
  return nbtsne(*memory_source(counts, 0, execution), {}, options, execution);
}

}  // namespace neurocensus
