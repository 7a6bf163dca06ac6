#include "search/search.hpp"

#include <algorithm>
#include <atomic>
#include <cmath>
#include <map>

#include "runtime/checkpoint.hpp"
#include "search/division.hpp"
#include "search/tuning.hpp"

namespace neurocensus {
namespace {

using Branch = SearchTree::Branch;

CellList sample_of(const CellList& cells, const Dataset& data, std::uint64_t seed,
                   std::int32_t branch) {
  const auto size = static_cast<double>(cells.size());
  const auto all = static_cast<double>(data.used.size());
  if (all <= tuning.whole_cells) return cells;
  const double wanted = std::clamp(std::max(size / 8, tuning.large_cells * size / all),
                                   tuning.sample_cells, tuning.large_cells);
  return draw(cells, static_cast<std::int64_t>(wanted), seed, branch);
}

Context context_of(const Branch& branch, double cells, double sampled, const Dataset& data,
                   const ClusterOptions& options) {
  const auto scaled = static_cast<std::int64_t>(std::ceil(options.min_cells * sampled / cells));
  return {cells / static_cast<double>(data.used.size()), branch.markers,
          std::max<std::int64_t>(scaled, std::min(options.min_cells, 5))};
}

/// Gives a branch its children, one for each of the parts that has cells.
void add_children(SearchTree& tree, std::int32_t parent, const std::vector<Division::Part>& parts,
                  const CellList& cells, const Labels& labels, const ClusterOptions& options) {
  std::vector<std::int64_t> sizes(parts.size());
  for (const std::int32_t label : labels) ++sizes[label];
  const auto largest = std::max_element(sizes.begin(), sizes.end()) - sizes.begin();
  if (sizes[largest] == length(cells)) return;
  const Branch above = tree.branches[parent];
  const auto first = static_cast<std::int32_t>(tree.branches.size());
  std::int64_t staying = 0;
  for (std::size_t p = 0; p < parts.size(); ++p) {
    staying += parts[p].lineage == parts[largest].lineage ? sizes[p] : 0;
  }
  for (std::size_t p = 0; p < parts.size(); ++p) {
    const bool stays = parts[p].lineage == parts[largest].lineage;
    // A lineage that only sheds a few cells is as distinct as it was.
    const bool as_before =
        stays && (staying == length(cells) || (above.markers > 0 && staying > 0.8 * length(cells)));
    tree.branches.push_back(
        {parent, stays ? above.lineage : first + parts[p].lineage, first + parts[p].rival,
         !parts[p].settled &&
             sizes[p] >=
                 std::max<std::int64_t>(2 * std::int64_t{options.min_cells}, tuning.min_group),
         as_before ? above.markers : parts[p].markers, parts[p].stability});
  }
  for (std::size_t i = 0; i < cells.size(); ++i) tree.leaves[cells[i]] = first + labels[i];
}

void run_round(SearchTree& tree, const Dataset& data, const ClusterOptions& options,
               const Runner& runner) {
  auto members = members_of(tree.leaves);
  members.resize(tree.branches.size());
  Labels pending;
  for (std::int32_t b = 0; b < length(members); ++b) {
    if (std::exchange(tree.branches[b].pending, false) && length(members[b]) >= tuning.min_group) {
      pending.push_back(b);
    }
  }
  std::vector<CellList> samples(pending.size());
  runner.for_each(length(pending), [&](std::int64_t i, int) {
    samples[i] = sample_of(members[pending[i]], data, options.seed, pending[i]);
  });
  const std::string stage = "Round " + std::to_string(++tree.rounds);
  std::vector<Division> divisions(pending.size());
  std::atomic<std::int64_t> done{0};
  for_each_sample(*data.counts, samples, runner, [&](std::int64_t i, const SparseRows& sample) {
    runner.report(stage, done++, length(pending));
    const std::size_t size = members[pending[i]].size();
    const Context context =
        context_of(tree.branches[pending[i]], size, samples[i].size(), data, options);
    divisions[i] = divide(sample, data.cells.subset(samples[i]), data, context, runner);
    if (size == samples[i].size()) divisions[i].tables.clear();
  });
  for (std::size_t i = 0; i < pending.size(); ++i) {
    Division& division = divisions[i];
    if (division.parts.empty()) continue;
    const CellList& cells = members[pending[i]];
    if (!division.tables.empty()) {
      division.labels = route(std::move(division.tables), cells, data, runner);
    }
    add_children(tree, pending[i], division.parts, cells, division.labels, options);
  }
}

Checkpoint as_checkpoint(const SearchTree& tree) {
  Checkpoint saved{0, {{"labels", tree.leaves}, {"rounds", {tree.rounds}}}, {}};
  for (const Branch& branch : tree.branches) {
    saved.integers["parents"].push_back(branch.parent);
    saved.integers["lineages"].push_back(branch.lineage);
    saved.integers["rivals"].push_back(branch.rival);
    saved.integers["pending"].push_back(branch.pending ? 1 : 0);
    saved.reals["markers"].push_back(branch.markers);
    saved.reals["stability"].push_back(branch.stability);
  }
  return saved;
}

}  // namespace

bool SearchTree::finished() const {
  return std::none_of(branches.begin(), branches.end(), [](const Branch& b) { return b.pending; });
}

std::vector<double> SearchTree::stability(const Labels& groups) const {
  // For each branch, the cells of each group below it.
  std::vector<std::map<std::int32_t, double>> below(branches.size());
  std::vector<double> sizes(branches.size());
  for (const std::int32_t leaf : leaves) {
    if (leaf >= 0) ++sizes[leaf];
  }
  for (auto b = length(branches) - 1; b >= 0; --b) {
    if (groups[b] >= 0) below[b][groups[b]] += sizes[b];
    if (b == 0) break;
    sizes[branches[b].parent] += sizes[b];
    for (const auto& [group, cells] : below[b]) below[branches[b].parent][group] += cells;
  }
  std::vector<double> result(*std::max_element(groups.begin(), groups.end()) + 1);
  for (std::int32_t leaf = 0; leaf < length(branches); ++leaf) {
    if (groups[leaf] < 0) continue;
    double kept = sizes[leaf] / below[0][groups[leaf]];
    for (std::int32_t b = leaf; b > 0; b = branches[b].parent) {
      const std::int32_t rival = branches[b].rival;
      if (rival < 0) continue;
      // Confusion with the group's own cells, or with doublets and debris, loses it nothing.
      double strangers = 0;
      for (const auto& [group, cells] : below[rival]) {
        strangers += group == groups[leaf] ? 0 : cells;
      }
      kept *= 1 - (1 - branches[b].stability) * strangers / std::max(sizes[rival], 1.0);
    }
    result[groups[leaf]] += kept;
  }
  return result;
}

SearchTree plant(const Dataset& data) {
  SearchTree tree{{Branch{}}, Labels(data.num_cells(), unassigned)};
  tree.branches[0].pending = length(data.used) >= tuning.min_group;
  for (const std::int64_t cell : data.used) tree.leaves[cell] = 0;
  return tree;
}

SearchTree plant(const Dataset& data, const Labels& groups, const ClusterOptions& options,
                 const Runner& runner) {
  // A first round gives the groups their lineages, and takes over those that straddle its branches.
  SearchTree fresh = plant(data);
  if (!fresh.finished()) run_round(fresh, data, options, runner);
  SearchTree tree{{Branch{-1, 0, -1, false}}, groups};
  Labels pooled(fresh.branches.size(), unassigned);
  const auto branch_cells = members_of(fresh.leaves);
  for (const CellList& cells : members_of(groups)) {
    std::vector<std::int64_t> votes(fresh.branches.size());
    for (const std::int64_t cell : cells) ++votes[fresh.leaves[cell]];
    const auto home = std::max_element(votes.begin(), votes.end()) - votes.begin();
    bool straddles = 4 * votes[home] < 3 * length(cells);
    // Nor may it swallow a small lineage, which a search within the group could miss.
    for (std::size_t b = 0; b < branch_cells.size(); ++b) {
      straddles |= fresh.branches[b].lineage != fresh.branches[home].lineage &&
                   4 * votes[b] > 3 * length(branch_cells[b]);
    }
    const bool whole = options.rounds == 0 || !straddles;
    Labels alone(votes.size(), unassigned);
    Labels& branches = whole ? alone : pooled;
    for (const std::int64_t cell : cells) {
      const auto own = whole ? home : fresh.leaves[cell];
      if (branches[own] < 0) {
        branches[own] = static_cast<std::int32_t>(tree.branches.size());
        const Branch& like = fresh.branches[own];
        // Later lineages are numbered by their branch.
        tree.branches.push_back({0, -like.lineage, -1, true, like.markers, like.stability});
      }
      tree.leaves[cell] = branches[own];
    }
  }
  return tree;
}

void grow(SearchTree& tree, const Dataset& data, const ClusterOptions& options,
          const Runner& runner) {
  while (!tree.finished() && tree.rounds < options.rounds) {
    run_round(tree, data, options, runner);
    if (options.save) options.save(as_checkpoint(tree));
  }
}

bool holds_tree(const Checkpoint& checkpoint) { return checkpoint.integers.count("counters") == 0; }

SearchTree restore(const Checkpoint& saved, const Dataset& data) {
  const auto& parents = saved_array(saved.integers, "parents", any_size);
  const std::int64_t count = length(parents);
  SearchTree tree{{},
                  saved_array(saved.integers, "labels", data.num_cells()),
                  saved_array(saved.integers, "rounds", 1)[0]};
  for (std::int64_t b = 0; b < count; ++b) {
    const Branch& branch = tree.branches.emplace_back(
        Branch{parents[b], saved_array(saved.integers, "lineages", count)[b],
               saved_array(saved.integers, "rivals", count)[b],
               saved_array(saved.integers, "pending", count)[b] != 0,
               static_cast<float>(saved_array(saved.reals, "markers", count)[b]),
               static_cast<float>(saved_array(saved.reals, "stability", count)[b])});
    if (branch.parent >= b || (branch.parent < 0) != (b == 0) || branch.rival >= count) {
      damaged_checkpoint();
    }
  }
  for (std::int64_t cell = 0; cell < data.num_cells(); ++cell) {
    const std::int32_t leaf = tree.leaves[cell];
    if (leaf < unassigned || leaf >= count || (leaf >= 0) != (data.cells.depths[cell] > 0)) {
      damaged_checkpoint();
    }
  }
  return tree;
}

}  // namespace neurocensus
