#pragma once

#include <cstdint>
#include <vector>

#include "paper/leaders.hpp"

namespace neurocensus::paper {

/// Hard EM on all cells, with pruning. Only cells that move change the sums, and only the clusters
/// they leave or join have their likelihoods recomputed.
class Mixture {
 public:
  struct Cluster {
    double cells = 0;
    std::vector<double> sums;
    std::vector<double> likelihoods;  ///< As last added to the gains.
    std::int64_t fresh_genes = 0;     ///< The first so many of them are up to date.
    std::vector<float> slopes;        ///< For the E step; empty when out of date.
    float offset = 0;
  };

  /// Borrows `counts`, `columns` and `runner`.
  Mixture(const Scaled& counts, const Columns& columns, std::int32_t num_selected,
          const Runner& runner);

  /// Takes these labels, and closes the gaps left by empty clusters.
  void set_labels(const std::vector<std::int32_t>& labels);

  /// Alternates the two steps until no cell moves.
  void converge();

  /// Deletes clusters while the smallest deletion loss is below the penalty.
  void prune();

  /// The M step: chooses the genes that differ most between the clusters.
  void select_genes();

  /// Brings every gene's gain and likelihoods up to date. The M step leaves out hopeless genes.
  void update_gains() { update_gains(counts_->num_genes()); }

  /// Call `select_genes` first.
  [[nodiscard]] double score() const;

  [[nodiscard]] const std::vector<std::int32_t>& labels() const { return labels_; }
  [[nodiscard]] const std::vector<Cluster>& clusters() const { return clusters_; }
  [[nodiscard]] const std::vector<double>& gains() const { return gains_; }
  [[nodiscard]] const std::vector<std::int32_t>& selected() const { return selected_; }

 private:
  /// The E step, as far as the best cluster (1) or the two best (2).
  void find_leaders(int ranks);
  void apply(const Changes& changes);
  void drop_empty();
  void update_gains(std::int64_t num_genes);

  const Scaled* counts_;
  const Runner* runner_;
  kernels::Paper kernels_;
  std::int32_t num_selected_;
  double penalty_;
  std::vector<std::int32_t> labels_;
  std::vector<Cluster> clusters_;
  std::vector<double> totals_;
  std::vector<double> gains_;
  std::vector<std::int32_t> selected_;
  std::int64_t candidates_;  ///< The genes that last had a chance to be selected.
  Leaders leaders_;
};

}  // namespace neurocensus::paper
