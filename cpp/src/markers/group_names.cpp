#include <algorithm>
#include <map>

#include "counts/dataset.hpp"
#include "markers/profiles.hpp"
#include "neurocensus/names.hpp"

namespace neurocensus {
namespace {

using Genes = std::vector<std::int32_t>;
using Members = std::vector<std::vector<std::int32_t>>;

constexpr std::size_t genes_in_name = 3;
/// A gene that another group has this many times more of may well be ambient RNA.
constexpr double ambient_fold = 6;

/// What a gene needs to stand in a group's name.
struct Bar {
  double fold;      ///< Over all other cells.
  double detected;  ///< Share of the group's cells.
  double z;         ///< Standard errors of the difference in ln(1 + x).
  double unscaled;  ///< Fold in plain counts, which a group of shallow cells has fewer of.
};
/// The lower bar gives one gene to a group that has none above the higher.
constexpr Bar high_bar{1.5, 0.25, 4, 1.1};
constexpr Bar low_bar{1.25, 0.1, 3.5, 0};

/// The groups of one level, to be named family by family.
class Level {
 public:
  Level(const SampledProfiles& all, const std::vector<GroupProfile>& groups,
        const std::vector<bool>& barred)
      : all_(all), groups_(groups), barred_(barred), highest_(barred.size()) {
    for (const GroupProfile& group : groups) {
      for (std::size_t i = 0; i < group.genes.size(); ++i) {
        highest_[group.genes[i]] = std::max(highest_[group.genes[i]], group.means[i].x);
      }
    }
  }

  /// Each sibling keeps up to `inherited` of the parent's genes, and adds those that most set it
  /// apart from the other siblings.
  void name_family(const std::vector<std::int32_t>& siblings, const Genes& parent,
                   std::size_t inherited, std::vector<Genes>& names) const {
    if (siblings.size() == 1) {
      names[siblings[0]] = parent;
      return;
    }
    std::vector<Rivals> rivals(barred_.size());
    for (const std::int32_t k : siblings) {
      for (std::size_t i = 0; i < groups_[k].genes.size(); ++i) {
        rivals[groups_[k].genes[i]].add(groups_[k].means[i].level());
      }
    }
    for (const std::int32_t k : siblings) {
      const GroupProfile& group = groups_[k];
      Genes kept;
      for (const std::int32_t gene : parent) {
        const auto at = std::lower_bound(group.genes.begin(), group.genes.end(), gene);
        if (at != group.genes.end() && *at == gene &&
            passes(group, at - group.genes.begin(), high_bar)) {
          kept.push_back(gene);
        }
      }
      Genes& name = names[k];
      name.assign(kept.begin(), kept.begin() + std::min<std::int64_t>(length(kept), inherited));
      extend(name, best_genes(group, rivals, length(siblings), high_bar), genes_in_name);
      extend(name, kept, genes_in_name);
      if (name.empty()) extend(name, best_genes(group, rivals, length(siblings), low_bar), 1);
    }
  }

 private:
  static void extend(Genes& name, const Genes& more, std::size_t size) {
    for (const std::int32_t gene : more) {
      if (name.size() < size && std::find(name.begin(), name.end(), gene) == name.end()) {
        name.push_back(gene);
      }
    }
  }

  /// The means of all other cells.
  [[nodiscard]] GeneTerms<double> rest(const GroupProfile& group, std::size_t i) const {
    const double cells = all_.cells - group.cells;
    GeneTerms<double> means;
    means.add(all_.totals[group.genes[i]], 1 / cells);
    means.add(group.means[i], -group.cells / cells);
    means.x = std::max(means.x, 0.0);
    return means;
  }

  [[nodiscard]] bool passes(const GroupProfile& group, std::size_t i, const Bar& bar) const {
    const GeneTerms<float>& own = group.means[i];
    const std::int32_t gene = group.genes[i];
    if (own.detected < bar.detected || barred_[gene] || ambient_fold * own.x < highest_[gene]) {
      return false;
    }
    const GeneTerms<double> others = rest(group, i);
    if (own.x < bar.fold * others.x || own.y <= others.y) return false;
    if (own.count < bar.unscaled * others.count) return false;
    // By chance alone the group would vary as the others do; its own variance guards against a
    // few outlying cells.
    const double cells = all_.cells - group.cells;
    const double outside = others.level().variance;
    const double inside = std::max(outside, (own.level().variance + outside) / 2);
    const double error = inside * group.noise / (group.cells * group.cells) +
                         outside * (all_.noise - group.noise) / (cells * cells);
    return (own.y - others.y) * (own.y - others.y) >= bar.z * bar.z * error;
  }

  [[nodiscard]] Genes best_genes(const GroupProfile& group, const std::vector<Rivals>& rivals,
                                 std::int64_t num_siblings, const Bar& bar) const {
    std::vector<std::pair<double, std::int32_t>> ranked;
    for (std::size_t i = 0; i < group.genes.size(); ++i) {
      if (!passes(group, i, bar)) continue;
      const Effect effect = rivals[group.genes[i]].effect(group.means[i].level(), num_siblings);
      if (effect.mean <= 0) continue;
      ranked.emplace_back(-marker_score(effect, group.means[i].x, rest(group, i).x),
                          group.genes[i]);
    }
    std::sort(ranked.begin(), ranked.end());
    Genes genes;
    for (const auto& entry : ranked) genes.push_back(entry.second);
    return genes;
  }

  const SampledProfiles& all_;
  const std::vector<GroupProfile>& groups_;
  const std::vector<bool>& barred_;
  std::vector<float> highest_;
};

std::vector<std::string> spelt(const std::vector<Genes>& genes,
                               const std::vector<std::string>& gene_names) {
  std::vector<std::string> names(genes.size());
  std::map<std::string, int> totals;
  for (std::size_t k = 0; k < genes.size(); ++k) {
    for (const std::int32_t g : genes[k]) names[k] += (names[k].empty() ? "" : ".") + gene_names[g];
    if (names[k].empty()) names[k] = genes.size() == 1 ? "All" : "Unmarked";
    ++totals[names[k]];
  }
  std::map<std::string, int> seen;
  for (std::string& name : names) {
    if (totals[name] > 1) name += " (" + std::to_string(++seen[name]) + ")";
  }
  return names;
}

/// For each set of a level, its finest groups. Checks that each lies within one set of `above`.
Members members_of(const std::vector<std::int32_t>& level, const std::vector<std::int32_t>& above) {
  Members members(count_groups(level, length(above), "coarser label"));
  for (std::int32_t k = 0; k < length(level); ++k) {
    require(level[k] >= 0, "Every group needs a label at each level.");
    members[level[k]].push_back(k);
    require(above[k] == above[members[level[k]][0]], "The levels of groups must nest.");
  }
  return members;
}

}  // namespace

std::vector<std::vector<std::string>> group_names(
    const CountSource& counts, const std::vector<std::int32_t>& labels,
    const std::vector<std::string>& gene_names,
    const std::vector<std::vector<std::int32_t>>& coarser, const Design& design,
    const NameOptions& options, const Execution& execution) {
  require(length(gene_names) == counts.num_genes(), "There must be one name for each gene.");
  require(options.num_cells >= 0 && options.cells_per_group > 0, "Names need a sample of cells.");
  const std::int64_t labelled = count_groups(labels, counts.num_cells(), "label");
  const std::int64_t num_groups = coarser.empty() ? labelled : length(coarser[0]);
  require(labelled <= num_groups, "Every group needs a label at each level.");
  const Runner runner(execution);
  const SampledProfiles all = sample_profiles(counts, labels, num_groups, design, options, runner);
  std::vector<bool> barred(gene_names.size());
  std::transform(gene_names.begin(), gene_names.end(), barred.begin(), is_housekeeping);

  std::vector<std::vector<std::string>> names(coarser.size() + 1);
  std::vector<std::int32_t> above(num_groups);
  std::vector<Genes> parents(1);
  for (std::size_t depth = 0; depth < names.size(); ++depth) {
    const std::size_t index = coarser.size() - depth;
    const std::vector<std::int32_t> sets = index == 0 ? sequence(num_groups) : coarser[index - 1];
    const Members members = members_of(sets, above);
    std::vector<GroupProfile> pooled(index == 0 ? 0 : members.size());
    runner.for_each(length(pooled),
                    [&](auto k, int) { pooled[k] = pooled_profile(all, members[k]); });
    const std::vector<GroupProfile>& groups = index == 0 ? all.groups : pooled;
    Members families(parents.size());
    for (std::int32_t k = 0; k < length(groups); ++k) {
      if (groups[k].cells > 0) families[above[members[k][0]]].push_back(k);
    }
    const Level level(all, groups, barred);
    std::vector<Genes> genes(groups.size());
    runner.for_each(length(families), [&](std::int64_t f, int) {
      level.name_family(families[f], parents[f], std::min(depth, genes_in_name - 1), genes);
    });
    names[index] = spelt(genes, gene_names);
    above = sets;
    parents = std::move(genes);
  }
  return names;
}

}  // namespace neurocensus
