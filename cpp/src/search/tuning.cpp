#include "search/tuning.hpp"

#include <array>
#include <stdexcept>
#include <utility>

namespace neurocensus {

Tuning tuning;

double tune(const std::string& name, double value) {
#define CONSTANT(member) std::pair(#member, &Tuning::member)
  constexpr std::array constants{CONSTANT(sample_cells),
                                 CONSTANT(whole_cells),
                                 CONSTANT(settled_share),
                                 CONSTANT(large_cells),
                                 CONSTANT(min_group),
                                 CONSTANT(min_genes),
                                 CONSTANT(max_genes),
                                 CONSTANT(few_cells),
                                 CONSTANT(clip),
                                 CONSTANT(iterations),
                                 CONSTANT(first_axis),
                                 CONSTANT(real_axis),
                                 CONSTANT(follower_errors),
                                 CONSTANT(anchor_cells),
                                 CONSTANT(anchors),
                                 CONSTANT(alignments),
                                 CONSTANT(regions),
                                 CONSTANT(region_sharpness),
                                 CONSTANT(region_limit),
                                 CONSTANT(neighbours),
                                 CONSTANT(resolution),
                                 CONSTANT(stray_resolution),
                                 CONSTANT(min_resolution),
                                 CONSTANT(tile_resolution),
                                 CONSTANT(pooled_cells),
                                 CONSTANT(resampled),
                                 CONSTANT(valley),
                                 CONSTANT(gap_allowance),
                                 CONSTANT(flattery),
                                 CONSTANT(marker_errors),
                                 CONSTANT(sharp_d_prime),
                                 CONSTANT(graded_contrast),
                                 CONSTANT(lone_share),
                                 CONSTANT(lone_counts),
                                 CONSTANT(cluster_markers),
                                 CONSTANT(type_markers),
                                 CONSTANT(relative_markers),
                                 CONSTANT(refined_markers),
                                 CONSTANT(plain_cells),
                                 CONSTANT(plain_d_prime),
                                 CONSTANT(plain_markers),
                                 CONSTANT(gap_markers),
                                 CONSTANT(panel_genes),
                                 CONSTANT(class_share),
                                 CONSTANT(state_places),
                                 CONSTANT(state_lineages),
                                 CONSTANT(state_cells),
                                 CONSTANT(state_support),
                                 CONSTANT(twin_support),
                                 CONSTANT(state_rising),
                                 CONSTANT(state_range),
                                 CONSTANT(copy_distance),
                                 CONSTANT(copy_leeway),
                                 CONSTANT(stray_leeway),
                                 CONSTANT(unexplained),
                                 CONSTANT(unexplained_if_odd),
                                 CONSTANT(doublet_depth),
                                 CONSTANT(debris_depth),
                                 CONSTANT(doublet_rarity),
                                 CONSTANT(spill_rarity),
                                 CONSTANT(partner_noise),
                                 CONSTANT(spill_noise),
                                 CONSTANT(move_noise),
                                 CONSTANT(move_lead)};
#undef CONSTANT
  static_assert(constants.size() * sizeof(double) == sizeof(Tuning), "List every constant.");
  for (const auto& [known, member] : constants) {
    if (name == known) return std::exchange(tuning.*member, value);
  }
  throw std::invalid_argument("There is no constant called " + name + ".");
}

}  // namespace neurocensus
