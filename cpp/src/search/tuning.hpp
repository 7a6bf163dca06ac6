#pragma once

#include <cstddef>
#include <cstdint>

namespace neurocensus {

/// Every tuned constant of the search.
struct Tuning {
  // The rounds.
  std::int64_t sample_cells = 2000;
  /// A sample's places kept for the cells that fit worst, among which rare types are.
  std::int64_t worst_cells = 500;
  /// A stage has this many times the cells of the one before, and at most half of all but the last.
  std::int64_t first_stage_cells = 16000;
  std::int64_t stage_growth = 6;
  std::int32_t max_stalls = 2;
  /// A cluster is searched again once it shares less than this with what was last searched.
  double unchanged_share = 0.75;
  /// A continuum is not cut into parts smaller than this share of the cells.
  double min_tile_share = 0.005;

  // Confirming splits on all cells.
  /// Steps of EM after splits, and after each set of merges.
  int confirm_iterations = 3;
  int reconfirm_iterations = 1;
  /// A cell sits out EM if its best cluster leads by more nats than this, or if neither that nor
  /// the runner-up has just exchanged more than this share of its cells.
  float safe_margin = 6;
  double settled_turnover = 0.03;
  /// Nearest clusters with which each is tested for a merge.
  std::int32_t merge_candidates = 3;

  // Seeking a split in a sample.
  std::ptrdiff_t max_genes = 2500;
  /// Steps of EM on a proposal, and after each set of merges. EM also ends once few cells move.
  int first_iterations = 4;
  int later_iterations = 2;
  std::int64_t cells_per_move = 200;

  // Its components.
  /// Counts are clipped this many standard deviations above the mean, so that one burst in one cell
  /// does not become a component.
  float clip = 8;
  /// A gene with this many counts in the sample has half its promise.
  float few_counts = 20;
  /// The first iterations weight genes by their promise. The later ones also drop each loading
  /// within `loading_threshold` squared standard errors of zero.
  int dense_iterations = 3;
  int sparse_iterations = 5;
  float loading_threshold = 7;

  // Its proposals.
  int num_axes = 3;
  int refinements = 4;
  /// Below 1, since EM on the counts will separate the groups better than the components do.
  double proposal_label_weight = 0.7;
};

constexpr Tuning tuning;

}  // namespace neurocensus
