#pragma once

#include <cstdint>
#include <vector>

#include "counts/scaled.hpp"
#include "neurocensus/embedding.hpp"

namespace neurocensus::embedding {

/// Throws unless the shape is sound and no squared distance can overflow.
void check_points(const PointsView& points);

void add_profiles(GroupProfiles& profiles, const ScaledCells& cells, const SpaceOptions& options,
                  const Runner& runner);

/// Passes for `ScaledCells`. The first sums stabilised counts; the second applies a `CellSpace`.
extern const Pass::Kind profiles_pass;
extern const Pass::Kind locate_pass;

/// A linear map from a cell's transformed counts t to its coordinates. Tables are row-major.
///
/// The coordinates are `t axes - centre - ln(depth) slopes - overlap pulls[group]`. The last term
/// takes the cell out of its own group's mean, where overlap = (t - m).(t - c) for that mean m and
/// the mean of means c, with genes weighted. Left in, it would make an island of any set of cells.
struct Projection {
  int count = 0;           ///< Coordinates.
  std::int64_t width = 0;  ///< Columns of `axes` and `pulls`, with padding.
  std::vector<float> axes;
  std::vector<float> centre;
  std::vector<float> slopes;
  std::vector<float> pulls;    ///< Empty without groups.
  std::vector<float> weights;  ///< Each gene's, squared.
  std::vector<float> anchors;  ///< Groups x genes: m + c.
  std::vector<double> bases;   ///< For each group, m.c.
};

/// Cells x `count` coordinates.
std::vector<float> project(const Projection& projection, const Transform& transform,
                           const CellBlock& cells, const Runner& runner);

/// The principal components of the transformed sample, as they are.
Projection plain_projection(const CellBlock& sample, const Transform& transform,
                            const SpaceOptions& options, const Runner& runner);

/// Components in which noise counts for little. With `profiles`, the axes along which their groups
/// differ come first, the components describe what varies within groups, and depth is taken out.
Projection denoising_projection(const CellBlock& sample, const GroupProfiles* profiles,
                                const SpaceOptions& options, const Runner& runner);

}  // namespace neurocensus::embedding
