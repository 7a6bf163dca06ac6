#pragma once

#include <cstdint>
#include <vector>

#include "counts/source.hpp"
#include "kernels/dispatch.hpp"
#include "kernels/mixture.hpp"
#include "kernels/point.hpp"

namespace neurocensus {

/// How some genes' counts become square roots at a common depth.
///
/// With s the cell's depth over the usual one, x molecules become sqrt(x/s * (m + a/s)/(m + a)),
/// where m is the gene's mean. The last factor keeps the expected root the same at every depth.
/// Zeros stay zeros, and no burst of one gene outweighs the rest.
struct Roots {
  /// a: the squared mean root of a Poisson count is close to m^2/(m + a).
  static constexpr float lift = 0.6F;

  std::vector<std::int32_t> slots;  ///< For each gene, its place among the chosen, or -1.
  std::vector<std::int32_t> genes;  ///< The chosen.
  std::vector<float> lifts;         ///< a/(m + a), for each of them.
  std::vector<float> caps;          ///< On their roots.
  float usual_depth = 1;
  float quantum = 1;

  Roots() = default;
  Roots(std::int64_t num_genes, float depth, float counts_per_molecule)
      : slots(num_genes, -1), usual_depth(depth), quantum(counts_per_molecule) {}

  void add(std::int32_t gene, float mean, float cap = 1e30F) {
    slots[gene] = static_cast<std::int32_t>(genes.size());
    genes.push_back(gene);
    lifts.push_back(lift / (mean + lift));
    caps.push_back(cap);
  }
};

/// Room for taking roots. Each thread needs its own.
class alignas(64) RootTaker {
 public:
  explicit RootTaker(const Runner& runner)
      : rows_(kernels::select<kernels::Mixture>(runner.instruction_set())),
        points_(kernels::select<kernels::Points>(runner.instruction_set())) {}

  /// A cell's roots by slot, until the next call. `factors` are its batch's, for every gene.
  Row take(const Roots& roots, Row row, float depth, const float* factors = nullptr) {
    if (length(slots_) < row.size + point_width) {
      slots_.resize(2 * row.size + point_width);
      values_.resize(slots_.size());
    }
    const std::int64_t size =
        rows_.select_entries(roots.slots.data(), 0, static_cast<std::int32_t>(roots.genes.size()),
                             row.genes, row.values, row.size, slots_.data(), values_.data());
    const float inverse = roots.usual_depth / depth;
    for (std::int64_t i = 0; factors != nullptr && i < size; ++i) {
      const float own = 1 / factors[roots.genes[slots_[i]]];
      values_[i] *= own * (1 + (inverse * own - 1) * roots.lifts[slots_[i]]);
    }
    points_.take_roots(roots.lifts.data(), roots.caps.data(), slots_.data(), values_.data(), size,
                       inverse / roots.quantum, factors == nullptr ? inverse - 1 : 0);
    return {slots_.data(), values_.data(), size};
  }

  /// The sum of root * table[slot].
  Point project(const PointList& table, Row roots) const {
    Point point;
    points_.project(floats(table), roots.genes, roots.values, roots.size, point.data());
    return point;
  }

 private:
  kernels::Mixture rows_;
  kernels::Points points_;
  std::vector<std::int32_t> slots_;
  std::vector<float> values_;
};

}  // namespace neurocensus
