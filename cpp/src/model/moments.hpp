#pragma once

#include <cstdint>
#include <vector>

#include "counts/dataset.hpp"
#include "kernels/mixture.hpp"
#include "neurocensus/model.hpp"

namespace neurocensus {

/// A cell leaving one group and joining another. Either may be `unassigned`.
struct Move {
  std::int64_t cell;
  std::int32_t from;
  std::int32_t to;
  float depth;
};

/// For each gene in turn, a group's sum of counts x and its sum of x (x - 1)/depth.
using GeneSums = GroupSums::value_type;

/// Updates each group's `GeneSums` for `moves`, which ascend by cell.
void tally(const CountSource& counts, const std::vector<Move>& moves, GroupSums& sums,
           const Runner& runner);

/// Inputs: `depths`, and `groups` with the one that each cell leaves and the one that it joins.
extern const Pass::Kind tally_pass;

/// How many cells a group has, and how deep they are.
struct GroupSize {
  double cells = 0;
  double depth = 0;
  double square_depth = 0;
  std::vector<double> batch_cells;  ///< Empty without batches.
  std::vector<double> batch_depth;

  explicit GroupSize(std::int32_t num_batches = 0)
      : batch_cells(num_batches), batch_depth(num_batches) {}
  void add_cell(const Cells& all, std::int64_t cell);
  /// For each gene, the sum of depth * factor^power. `factors` is batches x genes, or empty for 1.
  [[nodiscard]] std::vector<float> exposures(const std::vector<float>& factors,
                                             std::int64_t num_genes, int power = 1) const;
};

/// All that the model needs to know of a group of cells. Arrays are over genes, and
/// add up over cells with depth d, batch factor f and count x.
struct Moments {
  GroupSize size;
  std::vector<float> counts;            ///< x; 0 for genes that are left out.
  std::vector<float> pairs;             ///< x (x - 1)/d
  std::vector<float> exposures;         ///< d f
  std::vector<float> square_exposures;  ///< d f^2

  Moments() = default;
  /// `factors` is batches x genes, or empty for 1.
  Moments(const Dataset& data, GroupSize group, const GeneSums& sums,
          const std::vector<float>& factors);
};

/// The moments of some cells, in ascending order.
[[nodiscard]] Moments measure(const Dataset& data, const CellList& cells,
                              const std::vector<float>& factors, const Runner& runner);

/// Dispersions that account for all the variance in a group, as if it were one cluster.
[[nodiscard]] std::vector<float> marginal_dispersions(const Moments& group);

/// Dispersions within groups, pooled, and drawn towards a usual value where counts are few.
class PooledDispersions {
 public:
  explicit PooledDispersions(std::int64_t num_genes = 0) : excess_(num_genes), scale_(num_genes) {}
  void add(const Moments& group);
  void add(const PooledDispersions& other);
  [[nodiscard]] std::vector<float> values() const;

 private:
  std::vector<float> excess_;
  std::vector<float> scale_;
};

/// Batches x genes factors by iterative proportional fitting, shrunk towards 1.
/// `batch_sums` must cover the same cells as the groups.
[[nodiscard]] std::vector<float> fit_batch_factors(const Dataset& data,
                                                   const std::vector<GroupSize>& sizes,
                                                   const GroupSums& sums,
                                                   const GroupSums& batch_sums,
                                                   const Runner& runner);

}  // namespace neurocensus
