#pragma once

#include <string>

namespace neurocensus {

/// Every tuned constant of the standard preset. bench/sweep.py scores other values.
struct Tuning {
  // Samples. A group's is an eighth of it, or its share of the root's, within the two limits.
  double sample_cells = 2500;  ///< Shows a type of half a per cent. Rarer ones show further down.
  double large_cells = 12000;  ///< The root's. Neighbours cost its square.
  double whole_cells = 20000;  ///< A file of no more cells is used whole.
  double min_group = 16;       ///< Fewer cells have no neighbourhoods to tell apart.

  // Axes.
  double min_genes = 300;  ///< And one for each cell: more would drown a small group's axes.
  double max_genes = 1200;
  double few_cells = 50;  ///< A gene seen in this many has half its squared promise.
  double clip = 8;        ///< Roots, in standard deviations, so that no one burst becomes an axis.
  double iterations = 3;
  double first_axis = 1.1;  ///< Times the variance that chance gives. Noise reaches 1.06.
  double real_axis = 1.05;
  double follower_errors = 3;  ///< Standard errors by which a gene must follow the real axes.

  // Batches.
  double anchor_cells = 4000;
  double anchors = 10;    ///< Nearest cells in other batches, among which to seek mutual ones.
  double alignments = 3;  ///< Mutual neighbours understate a shift, so it is taken in steps.
  double regions = 12;
  double region_sharpness = 1.5;  ///< Higher values follow types more closely, and leave seams.
  double region_limit = 15;  ///< Times the usual region's own shift: beyond it lies another type.

  // Communities.
  double neighbours = 15;
  /// For lineages, times the group's share of the file. Noisy cells have stray edges, which link
  /// all parts alike, so the resolution rises with their share.
  double resolution = 0.3;
  double stray_resolution = 8.5;
  double min_resolution = 0.03;  ///< What any group gets, however much else is in the file.
  double tile_resolution = 0.8;  ///< For clusters.
  double settled_share = 0.85;   ///< A part of more was as well seen in its parent.
  double pooled_cells = 100;     ///< The worth of the common shape, in each part's own.
  double resampled = 0.7;        ///< The share of the cells on which stability is judged.

  // Distinct parts.
  double valley = 0.7;
  double gap_allowance = 4;    ///< On d', times sqrt(1/n1 + 1/n2).
  double flattery = 12;        ///< Times 1/n1 + 1/n2: added to that, and discounting the markers.
  double marker_errors = 3.5;  ///< Taken from each effect size. The best of 1,000 reaches it.
  double sharp_d_prime = 3.2;  ///< Below it markers count less. A normal cloud's halves have 2.65.
  double graded_contrast = 0.42;  ///< (a - b)/(a + b) up to which a gene is not on and off.
  double lone_share = 0.8;        ///< Of the squared effects, in one gene,
  double lone_counts = 6;         ///< which has fewer molecules than this where it is on.
  double cluster_markers = 0.55;
  double type_markers = 0.8;
  double gap_markers = 0.4;       ///< Enough for lineages that a gap has parted.
  double relative_markers = 0.6;  ///< A lineage within another needs this share of its markers.
  double refined_markers = 0.8;   ///< Refining the cut may blur the markers to this share.
  /// Parts this large and this far apart are lineages, however distinct their parent is. Beside a
  /// much larger sibling, a type has no valley to show.
  double plain_cells = 100;
  double plain_d_prime = 3.5;
  double plain_markers = 1;
  double class_share = 0.67;  ///< Of the spread between types, which the classes explain.

  // States.
  double state_places = 3;  ///< With two, a state and a type cannot be told apart.
  double state_lineages = 8;
  double state_cells = 500;
  double state_support = 0.35;  ///< The squared cosine at which a place shows a state.
  double twin_support = 0.65;   ///< And at which two clusters differ by nothing else.
  double state_rising = 0.8;    ///< The share of a step between twins that is genes going up.
  double panel_genes = 400;     ///< With fewer, no state joins types.
  double state_range = 2.5;     ///< Genes whose roots range more between clusters may be markers.

  // Clusters that others explain.
  double copy_distance = 0.3;  ///< Squared effect sizes, besides some times what chance gives.
  double copy_leeway = 1.5;
  double stray_leeway = 4;
  double unexplained = 0.3;  ///< What a mixture leaves of the distance to the nearest cluster.
  double unexplained_if_odd = 0.5;  ///< With a depth that says doublets or debris.
  double doublet_depth = 1.3;       ///< Times the parents'.
  double debris_depth = 0.55;
  double doublet_rarity = 0.3;  ///< Cells, over the parents'.
  double spill_rarity = 0.1;

  // Single cells. Noise is on the line between two clusters, so it is 1/d'.
  double partner_noise = 0.25;  ///< Closer clusters make no doublets that could be seen.
  double spill_noise = 0.12;    ///< Nor spill-over, which has no depth to tell it from a lineage.
  double move_noise = 0.2;      ///< Between closer clusters, the search's cut is the better one.
  double move_lead = 1;         ///< In nats.
};

/// Only a benchmark changes it, and never during a run.
extern Tuning tuning;

/// Sets a constant by its name, and returns what it was.
double tune(const std::string& name, double value);

}  // namespace neurocensus
