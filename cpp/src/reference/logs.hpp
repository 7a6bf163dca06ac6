#pragma once

// Cells and clusters on the scale y = ln(1 + count x typical depth/depth), where types are
// compared.

#include <cstdint>
#include <functional>
#include <vector>

#include "counts/dataset.hpp"
#include "kernels/dispatch.hpp"
#include "kernels/reference.hpp"
#include "neurocensus/model.hpp"

namespace neurocensus::reference {

using Floats = std::vector<float>;
using Indices = std::vector<std::int32_t>;
/// A row for each cluster or group, and a column for each gene.
using Table = std::vector<Floats>;

/// Added to each gene's variance, so that a stray count of a rare gene decides nothing.
constexpr float variance_floor = 0.05F;
constexpr std::int64_t num_telling_genes = 1500;

[[nodiscard]] inline kernels::Reference kernels_of(const Runner& runner) {
  return kernels::select<kernels::Reference>(runner.instruction_set());
}

inline void add_scaled(Floats& total, double factor, const Floats& terms) {
  const auto single = static_cast<float>(factor);
  for (std::size_t i = 0; i < total.size(); ++i) total[i] += single * terms[i];
}

/// The mean of a table's rows, under weights of any total.
[[nodiscard]] Floats average(const Table& rows, const std::vector<double>& weights);

/// The places of the `count` highest scores, ascending. Negative scores are left out.
[[nodiscard]] Indices highest(const Floats& scores, std::int64_t count);

/// 0 if there are no values.
[[nodiscard]] float quantile(Floats values, double share);

/// Replaces counts by y.
void take_logs(SparseRows& rows, const Floats& depths, double typical_depth, const Runner& runner);

/// Some rows, in the order given, with gene `genes[i]` as column i.
[[nodiscard]] SparseRows submatrix(const SparseRows& rows, const CellList& cells,
                                   const Indices& genes);

struct Profiles {
  Table means;
  Table variances;
};

/// Of y, in each group of rows.
[[nodiscard]] Profiles observed_profiles(const SparseRows& logs,
                                         const std::vector<CellList>& groups, const Runner& runner);

/// Of y under the model, in some genes, if cells are `depth_ratio` times as deep as in training.
[[nodiscard]] Profiles expected_profiles(const Model& model, const Indices& genes,
                                         double depth_ratio, const Runner& runner);

[[nodiscard]] double cluster_depth(const Model& model, std::int64_t cluster);
[[nodiscard]] double cluster_size(const Model& model, std::int64_t cluster);

/// Weights for clusters between equal and their priors, so that rare ones count.
[[nodiscard]] std::vector<double> balanced_weights(const Model& model);

/// For each gene, its variance between clusters over its noise; -1 if it is left out.
[[nodiscard]] Floats gene_information(const Model& model, const Runner& runner);

/// The genes that vary most among some cells.
[[nodiscard]] Indices variable_genes(const SparseRows& logs, std::int64_t count,
                                     const Runner& runner);

/// A proposed cut of a group of cells in two.
struct Cut {
  std::int64_t cells;
  std::int64_t smaller;  ///< The cells on its smaller side.
  double explained;      ///< The share of the group's variance.
  int depth;             ///< The cuts above it.
};

/// Cuts each group in two by its principal components, again and again while `accept` agrees.
/// Returns the parts of each group.
[[nodiscard]] std::vector<std::vector<CellList>> subdivide(
    const SparseRows& logs, const std::vector<CellList>& groups,
    const std::function<bool(const Cut&)>& accept, const Runner& runner);

}  // namespace neurocensus::reference
