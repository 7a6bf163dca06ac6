#pragma once

#include <cstdint>
#include <vector>

#include "kernels/paper.hpp"
#include "paper/scaled.hpp"

namespace neurocensus::paper {

/// Hard EM on all cells, with pruning. Only cells that move change the sums, and only the clusters
/// they leave or join have their likelihoods recomputed.
class Mixture {
 public:
  struct Cluster {
    double cells = 0;
    std::vector<double> sums;
    std::vector<double> likelihoods;  ///< Empty when out of date.
  };

  /// Borrows `counts` and `runner`.
  Mixture(const Scaled& counts, std::int32_t num_selected, const Runner& runner);

  /// Takes these labels, and closes the gaps left by empty clusters. Returns whether any changed.
  bool set_labels(const std::vector<std::int32_t>& labels);

  /// Alternates the two steps until no cell moves.
  void converge();

  /// Deletes clusters while the smallest deletion loss is below the penalty.
  void prune();

  /// The M step: chooses the genes that differ most between the clusters.
  void select_genes();

  /// Call `select_genes` first.
  [[nodiscard]] double score() const;

  [[nodiscard]] const std::vector<std::int32_t>& labels() const { return labels_; }
  [[nodiscard]] const std::vector<Cluster>& clusters() const { return clusters_; }
  [[nodiscard]] const std::vector<double>& gains() const { return gains_; }
  [[nodiscard]] const std::vector<std::int32_t>& selected() const { return selected_; }

 private:
  void load_selected();
  void assign();

  const Scaled* counts_;
  const Runner* runner_;
  kernels::Paper kernels_;
  std::int32_t num_selected_;
  double penalty_;
  std::vector<std::int32_t> labels_;
  std::vector<Cluster> clusters_;
  std::vector<double> baseline_;
  std::vector<double> gains_;
  std::vector<std::int32_t> selected_;
  /// Dense counts of the selected genes, by block of cells, slot and cell.
  std::vector<float> dense_;
  std::vector<std::int32_t> slot_genes_;
  std::vector<std::int32_t> slots_;  ///< Of each selected gene.
  std::vector<std::int32_t> best_;
  std::vector<std::int32_t> second_;
  std::vector<float> margins_;
};

}  // namespace neurocensus::paper
