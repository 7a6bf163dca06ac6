#include <algorithm>
#include <cmath>

#include "neurocensus/names.hpp"
#include "runtime/basics.hpp"
#include "runtime/math.hpp"

namespace neurocensus {
namespace {

constexpr double least_support = 0.3;
constexpr double least_fold = 2;
/// As shares of the highest group's mean: what ambient RNA can explain, and what counts in full.
constexpr double ambient_level = 0.1;
constexpr double full_level = 0.4;
constexpr double full_detection = 0.2;
/// Means are shrunk as if by this many cells without the gene, so that no stray cell sets the
/// scale.
constexpr double prior_cells = 2;

/// How far, from 0 to 1, each group has this gene.
std::vector<double> evidence(const GroupMoments& moments, std::int64_t gene) {
  const std::int64_t count = length(moments.cells);
  std::vector<double> means(count);
  std::vector<double> sorted;
  double top = 0;
  for (std::int64_t k = 0; k < count; ++k) {
    if (moments.cells[k] == 0) continue;
    // Averaged as logarithms, so that a few doublets cannot lend a group another's marker.
    const double sum = moments.log_sums[k * moments.num_genes + gene];
    means[k] = portable::exp(sum / moments.cells[k]) - 1;
    sorted.push_back(means[k]);
    top = std::max(top, portable::exp(sum / (moments.cells[k] + prior_cells)) - 1);
  }
  if (top <= 0) return means;
  // The lower quartile stands for "off", also when most groups are of the gene's type.
  const auto low = sorted.begin() + (length(sorted) - 1) / 4;
  std::nth_element(sorted.begin(), low, sorted.end());
  std::vector<double> found(count);
  for (std::int64_t k = 0; k < count; ++k) {
    if (means[k] <= least_fold * *low) continue;
    const double level = (means[k] / top - ambient_level) / (full_level - ambient_level);
    const double detected =
        moments.detected[k * moments.num_genes + gene] / (moments.cells[k] + prior_cells);
    found[k] = std::clamp(level, 0.0, 1.0) * std::min(detected / full_detection, 1.0) *
               (1 - *low / means[k]);
  }
  return found;
}

}  // namespace

std::vector<Proposal> propose_types(const GroupMoments& moments,
                                    const std::vector<std::vector<std::int32_t>>& known) {
  std::vector<std::vector<double>> by_gene(moments.num_genes);
  for (const auto& genes : known) {
    for (const std::int32_t gene : genes) {
      require(gene >= 0 && gene < moments.num_genes, "A known marker is out of range.");
      if (by_gene[gene].empty()) by_gene[gene] = evidence(moments, gene);
    }
  }
  std::vector<Proposal> proposals(moments.cells.size());
  for (std::size_t k = 0; k < proposals.size(); ++k) {
    Proposal& best = proposals[k];
    double first = 0;
    double second = 0;
    for (std::int32_t type = 0; type < length(known); ++type) {
      const double size = std::max(1.0, static_cast<double>(known[type].size()));
      double support = 0;
      for (const std::int32_t gene : known[type]) support += by_gene[gene][k] / size;
      // Of two types that are equally supported, the one with more markers says more.
      const double merit = support * std::sqrt(size);
      if (support < least_support || merit <= second) continue;
      best.runner_up = type;
      best.runner_up_support = support;
      second = merit;
      if (second > first) {
        std::swap(first, second);
        std::swap(best.type, best.runner_up);
        std::swap(best.support, best.runner_up_support);
      }
    }
    if (best.type < 0) continue;
    for (const std::int32_t gene : known[best.type]) {
      if (by_gene[gene][k] >= least_support) best.genes.push_back(gene);
    }
  }
  return proposals;
}

}  // namespace neurocensus
