#include "quality/screen.hpp"

#include <algorithm>
#include <cmath>
#include <queue>

#include "quality/census.hpp"
#include "quality/hypotheses.hpp"
#include "runtime/math.hpp"
#include "search/tuning.hpp"
#include "separation/lines.hpp"

namespace neurocensus {
namespace {

constexpr int max_ends = point_width - max_states;
/// Of those, single clusters, where there are too many to take all.
constexpr std::int32_t near_ends = 10;
constexpr std::int64_t cells_per_task = 4096;
constexpr std::int64_t cells_per_wave = 1 << 19;
/// Enough to learn how a cluster spreads.
constexpr std::int64_t max_founders = 2000;

/// The profiles of all the tree's nodes.
Profiles with_branches(Profiles profiles, const Tree& tree) {
  for (const Join& join : tree.joins) {
    Profile both = profiles.groups[join.left];
    both.add(profiles.groups[join.right]);
    profiles.groups.push_back(std::move(both));
  }
  return profiles;
}

/// The nodes that stand for all other cells, seen from cluster k: its neighbours singly, and the
/// rest by branches that grow with their distance.
Labels choose_ends(std::int32_t k, const Profiles& nodes, const Distances& distances,
                   const Tree& tree) {
  const auto count = static_cast<std::int32_t>(distances.size());
  if (count <= max_ends + 1) return nearest(distances, k, count);
  Labels ends = nearest(distances, k, near_ends);
  // For each node, the cells not yet stood for, their mean distance, and their spread.
  std::vector<double> cells = nodes.cells();
  std::vector<double> mean = distances[k];
  for (const std::int32_t taken : ends) cells[taken] = 0;
  cells[k] = 0;
  std::vector<double> spread(count);
  for (const Join& join : tree.joins) {
    const double left = cells[join.left];
    const double right = cells[join.right];
    cells[mean.size()] = left + right;
    mean.push_back((left * mean[join.left] + right * mean[join.right]) / (left + right + 1e-9));
    spread.push_back(spread[join.left] + spread[join.right] +
                     (left > 0 && right > 0 ? join.height : 0));
  }
  std::priority_queue<std::pair<double, std::int32_t>> open;
  const auto offer = [&](std::int32_t node) {
    while (node >= count && std::min(cells[tree.joins[node - count].left],
                                     cells[tree.joins[node - count].right]) == 0) {
      const Join& join = tree.joins[node - count];
      node = cells[join.left] > 0 ? join.left : join.right;
    }
    open.emplace(spread[node] / mean[node], node);
  };
  offer(2 * count - 2);
  while (ends.size() + open.size() < max_ends && open.top().second >= count) {
    const Join& join = tree.joins[open.top().second - count];
    open.pop();
    offer(join.left);
    offer(join.right);
  }
  for (; !open.empty(); open.pop()) ends.push_back(open.top().second);
  return ends;
}

Arrays as_tables(const Profiles& nodes, const std::vector<Labels>& ends,
                 const std::vector<State>& states) {
  Arrays tables{{"dispersions", nodes.dispersions},
                {"factors", nodes.factors},
                {"levels", nodes.levels},
                {"numbers", std::vector{nodes.typical_depth, nodes.quantum}}};
  auto& rates = tables.put<float>("rates", {});
  auto& sizes = tables.put<double>("sizes", {});
  rates.reserve(nodes.size() * nodes.num_genes());
  for (const Profile& node : nodes.groups) {
    rates.insert(rates.end(), node.rates.begin(), node.rates.end());
    sizes.insert(sizes.end(), {node.cells, node.depth, node.square_depth});
  }
  auto& all_ends = tables.put<std::int32_t>("ends", {});
  for (Labels own : ends) {
    own.resize(max_ends, unassigned);
    all_ends.insert(all_ends.end(), own.begin(), own.end());
  }
  for (std::size_t s = 0; s < states.size(); ++s) {
    tables.put("genes" + std::to_string(s), states[s].genes);
    tables.put("weights" + std::to_string(s), states[s].weights);
  }
  return tables;
}

/// The states' coordinates come first.
Lines lines_from(std::int32_t k, const Arrays& tables, const Profiles& shared,
                 const Runner& runner) {
  const auto node = [&](std::int64_t i) {
    const auto rates = tables.get<float>("rates").begin() + i * shared.num_genes();
    const double* sizes = &tables.get<double>("sizes")[3 * i];
    return Profile{{rates, rates + shared.num_genes()}, sizes[0], sizes[1], sizes[2]};
  };
  Lines lines(shared, node(k), runner);
  for (int s = 0; tables.count("genes" + std::to_string(s)) > 0; ++s) {
    lines.add(tables.get<std::int32_t>("genes" + std::to_string(s)),
              tables.get<float>("weights" + std::to_string(s)));
  }
  const std::int32_t* ends = &tables.get<std::int32_t>("ends")[k * max_ends];
  for (int j = 0; j < max_ends && ends[j] >= 0; ++j) lines.add(node(ends[j]));
  return lines;
}

Pass::Work prepare_screen(const Arrays& tables, const Runner& /*runner*/) {
  const auto& numbers = tables.get<float>("numbers");
  return [&tables, shared = Profiles{{},
                                     tables.get<float>("dispersions"),
                                     tables.get<float>("factors"),
                                     tables.get<float>("levels"),
                                     numbers[0],
                                     numbers[1]}](const PassCells& cells) {
    const auto& depths = cells.input<float>("depths");
    const auto& batches = cells.input<std::int32_t>("batches", shared.factors.empty() ? 0 : 1);
    const auto members = members_of(cells.input<std::int32_t>("labels"));
    std::vector<std::pair<std::int32_t, std::int64_t>> tasks;
    for (std::int32_t k = 0; k < length(members); ++k) {
      for (std::int64_t i = 0; i < length(members[k]); i += cells_per_task) {
        tasks.emplace_back(k, i);
      }
    }
    Arrays outputs;
    const Census census(tables, cells, outputs);
    auto& places = outputs.put<float>("places", {});
    cells.runner.resize(places, cells.size() * point_width);
    cells.runner.for_each(length(tasks), [&](std::int64_t task, int) {
      const auto [k, first] = tasks[task];
      const CellList own(members[k].begin() + first,
                         members[k].begin() + std::min(first + cells_per_task, length(members[k])));
      const Lines lines = lines_from(k, tables, shared, cells.runner);
      RootTaker taker(cells.runner);
      LocalSource::Buffer buffer;
      cells.source.read(pick(cells.cells, own), 0, length(own), buffer,
                        [&](std::int64_t j, Row row) {
                          const std::int64_t i = own[j];
                          census.count(i, row);
                          const Point point =
                              lines.place(row, depths[i], batches.empty() ? -1 : batches[i], taker);
                          std::copy(point.begin(), point.end(), &places[i * point_width]);
                        });
    });
    return outputs;
  };
}

/// A cell's place on the line to a neighbouring cluster.
struct Rival {
  std::int32_t end = -1;
  float place = 0;
};

class Screen {
 public:
  Screen(const Dataset& data, const Profiles& profiles, const Distances& distances,
         const Tree& tree, const Labels& founders, const Labels& labels, const Runner& runner)
      : data_(&data),
        tree_(&tree),
        founders_(&founders),
        runner_(&runner),
        count_(profiles.size()),
        nodes_(with_branches(profiles, tree)),
        members_(members_of(labels)),
        ends_(count_),
        spreads_(count_),
        depths_(data, founders, tree, runner),
        rivals_(labels.size()),
        doublets_(labels.size()),
        spills_(labels.size()) {
    members_.resize(count_);
    runner.for_each(count_, [&](std::int64_t k, int) {
      ends_[k] = choose_ends(static_cast<std::int32_t>(k), nodes_, distances, tree);
    });
  }

  void place_cells(const Labels& labels, const ScreenOptions& options, Quality& quality,
                   std::vector<State>& states) {
    Arrays tables = as_tables(nodes_, ends_, states);
    Census::add_tables(tables, data_->depth_weights, options.mitochondrial);
    const Pass pass(screen_pass, std::move(tables));
    for (State& state : states) state.scores.resize(labels.size());
    std::vector<std::int32_t> rows(labels.size());
    for (std::int32_t first = 0, last = 0; first < count_; first = last) {
      runner_->report("Checking cells", first, count_);
      for (std::int64_t size = 0; last < count_ && size < cells_per_wave;) {
        size += length(members_[last++]);
      }
      CellList wave;
      for (const std::int64_t cell : data_->used) {
        if (labels[cell] < first || labels[cell] >= last) continue;
        rows[cell] = static_cast<std::int32_t>(wave.size());
        wave.push_back(cell);
      }
      Cells own = data_->cells.subset(wave);
      if (nodes_.factors.empty()) own.batches.clear();
      GroupSums none;
      const Arrays outputs = data_->counts->run(pass, wave,
                                                {{"depths", std::move(own.depths)},
                                                 {"batches", std::move(own.batches)},
                                                 {"labels", pick(labels, wave)}},
                                                none, runner_->nested());
      Census::record(outputs, wave, quality);
      const auto places_of = [&](std::int64_t cell) {
        return &outputs.get<float>("places")[std::int64_t{rows[cell]} * point_width];
      };
      const std::int64_t offset = length(states);
      runner_->for_each(last - first, [&](std::int64_t i, int) {
        learn_spreads(static_cast<std::int32_t>(first + i),
                      [&](auto cell) { return places_of(cell) + offset; });
      });
      runner_->for_ranges(length(wave), cells_per_task, [&](auto begin, auto end, int) {
        for (auto i = begin; i < end; ++i) {
          const float* places = places_of(wave[i]);
          for (std::int64_t s = 0; s < offset; ++s) states[s].scores[wave[i]] = places[s];
          weigh(wave[i], labels[wave[i]], places + offset, quality);
        }
      });
    }
  }

  void flag(const Labels& labels, Quality& quality) const {
    const auto damage = damage_odds(*data_, *founders_, labels, depths_, quality, *runner_);
    const auto shares = fit_shares({&doublets_, &spills_, &damage}, data_->used, *runner_);
    for (const std::int64_t cell : data_->used) {
      const double mixed = shares[0] * doublets_[cell] + shares[1] * spills_[cell];
      const double broken = shares[2] * damage[cell];
      const double total = mixed + broken + 1 - shares[0] - shares[1] - shares[2];
      quality.doublet_scores[cell] = static_cast<float>(mixed / total);
      if (mixed + broken > total / 2 && labels[cell] >= 0) {
        quality.flags[cell] = mixed > broken ? Flag::doublet : Flag::damaged;
      }
    }
  }

  /// Follows each doublet's partner down its branch of the tree, to one cluster.
  void name_partners(const Labels& labels, Quality& quality) const {
    std::vector<CellList> lists(1);
    for (const std::int64_t cell : data_->used) {
      if (quality.flags[cell] != Flag::doublet) quality.partners[cell] = unassigned;
      if (quality.partners[cell] < count_) continue;
      if (length(lists.back()) == cells_per_task / 16) lists.emplace_back();
      lists.back().push_back(cell);
    }
    if (lists[0].empty()) return;
    for_each_sample(
        *data_->counts, lists, *runner_, [&](std::int64_t list, const SparseRows& rows) {
          for (std::int64_t i = 0; i < rows.num_cells(); ++i) {
            const std::int64_t cell = lists[list][i];
            const Row row = rows.row(i);
            const float* own = nodes_.groups[labels[cell]].rates.data();
            const float* factors = nodes_.factors_of(data_->cells.batch(cell));
            for (std::int32_t& node = quality.partners[cell]; node >= count_;) {
              const Join& join = tree_->joins[node - count_];
              const float* left = nodes_.groups[join.left].rates.data();
              const float* right = nodes_.groups[join.right].rates.data();
              // The slope of the likelihood from one branch to the other, with a third from the
              // partner.
              float slope = 0;
              for (std::int64_t j = 0; j < row.size; ++j) {
                const std::int32_t g = row.genes[j];
                slope += data_->depth_weights[g] * row.values[j] * (left[g] - right[g]) /
                         ((4 * own[g] + left[g] + right[g] + 1e-12F) *
                          (factors == nullptr ? 1 : factors[g]));
              }
              node = join.left != labels[cell] && (slope > 0 || join.right == labels[cell])
                         ? join.left
                         : join.right;
            }
          }
        });
  }

  void choose_labels(bool move_cells, Assignment& cells, Quality& quality) const {
    runner_->for_ranges(length(data_->used), cells_per_task, [&](auto begin, auto end, int) {
      for (auto i = begin; i < end; ++i) {
        const std::int64_t cell = data_->used[i];
        if (cells.labels[cell] >= 0) choose_label(cell, move_cells, cells, quality);
      }
    });
  }

 private:
  template <class PlacesOf>
  void learn_spreads(std::int32_t k, const PlacesOf& places_of) {
    CellList founders;
    std::copy_if(members_[k].begin(), members_[k].end(), std::back_inserter(founders),
                 [&](auto cell) { return (*founders_)[cell] == k; });
    if (founders.empty()) founders = members_[k];
    founders = draw(founders, max_founders, 0, k);
    std::vector<float> places(founders.size());
    std::vector<float> widths;
    for (const std::int64_t cell : founders) widths.push_back(depths_.width(cell, k));
    for (std::size_t j = 0; j < ends_[k].size(); ++j) {
      for (std::size_t i = 0; i < founders.size(); ++i) places[i] = places_of(founders[i])[j];
      spreads_[k].push_back(Spread::of(places, widths, 0.01F));
    }
  }

  void weigh(std::int64_t cell, std::int32_t k, const float* places, Quality& quality) {
    const float width = depths_.width(cell, k);
    double doublet = 0;
    double spill = 0;
    float best = -1e30F;
    std::array<float, 2> leads{-1e30F, -1e30F};
    for (std::int32_t j = 0; j < length(ends_[k]); ++j) {
      const std::int32_t end = ends_[k][j];
      const Spread& spread = spreads_[k][j];
      const float span = std::max(1 - spread.centre, 0.2F);
      const float place = (places[j] - spread.centre) / span;
      const float noise = spread.deviation / span;
      if (const float lead = (place - 0.5F) / (noise * noise); end < count_ && lead > leads[1]) {
        leads[1] = lead;
        rivals_[cell][1] = {j, places[j]};
        if (lead > leads[0]) {
          std::swap(leads[0], leads[1]);
          std::swap(rivals_[cell][0], rivals_[cell][1]);
        }
      }
      // Two cells that are much alike look like one, and are no doublet here.
      if (noise > tuning.partner_noise) continue;
      const double share = nodes_.groups[end].cells / nodes_.groups.back().cells;
      const Mixed odds = mixed_odds(place, noise * width, depths_.of(cell), depths_.spread(k),
                                    depths_.spread(end));
      doublet += share * odds.doublet;
      spill += share * (noise < tuning.spill_noise ? odds.spill : 1);
      if (place / noise > best) {
        best = place / noise;
        quality.partners[cell] = end;
      }
    }
    doublets_[cell] = static_cast<float>(doublet);
    spills_[cell] = static_cast<float>(spill);
  }

  void choose_label(std::int64_t cell, bool move_cells, Assignment& cells, Quality& quality) const {
    const std::int32_t k = cells.labels[cell];
    const float width = depths_.width(cell, k);
    double total = 1;
    std::pair<double, std::int32_t> best(-1e30, unassigned);
    float best_noise = 1;
    for (const Rival& rival : rivals_[cell]) {
      if (rival.end < 0) continue;
      const std::int32_t other = ends_[k][rival.end];
      const Spread& own = spreads_[k][rival.end];
      // Where the other cluster's cells lie on the same line, if they were placed on it.
      const auto back = std::find(ends_[other].begin(), ends_[other].end(), k);
      Spread theirs =
          back == ends_[other].end() ? own : spreads_[other][back - ends_[other].begin()];
      theirs.centre = std::max(1 - theirs.centre, own.centre + 0.05F);
      const float place = std::clamp(rival.place, own.centre - 1, theirs.centre + 1);
      const auto square = [&](const Spread& s) { return (place - s.centre) * (place - s.centre); };
      const float variance =
          width * width * (own.deviation * own.deviation + theirs.deviation * theirs.deviation) / 2;
      const double lead = (square(own) - square(theirs)) / (2 * variance) +
                          portable::log(nodes_.groups[other].cells / nodes_.groups[k].cells);
      total += portable::exp(std::min(lead, 50.0));
      if (lead > best.first) {
        best_noise = std::sqrt(variance) / width / (theirs.centre - own.centre);
      }
      best = std::max(best, {lead, other});
    }
    const bool moves =
        move_cells && best.first > tuning.move_lead && best_noise < tuning.move_noise;
    cells.runners_up[cell] = moves ? std::exchange(cells.labels[cell], best.second) : best.second;
    cells.probabilities[cell] =
        static_cast<float>((moves ? portable::exp(std::min(best.first, 50.0)) : 1) / total);
    cells.margins[cell] =
        best.second < 0 ? 0 : static_cast<float>(moves ? best.first : std::max(-best.first, 0.0));
    if (moves && quality.partners[cell] == best.second) quality.partners[cell] = k;
  }

  const Dataset* data_;
  const Tree* tree_;
  const Labels* founders_;
  const Runner* runner_;
  std::int32_t count_;
  Profiles nodes_;
  std::vector<CellList> members_;
  std::vector<Labels> ends_;
  std::vector<std::vector<Spread>> spreads_;  ///< Of each cluster's cells on each of its lines.
  Depths depths_;
  std::vector<std::array<Rival, 2>> rivals_;
  std::vector<float> doublets_;  ///< Each cell's likelihood as one, over that as a sound cell.
  std::vector<float> spills_;
};

}  // namespace

const Pass::Kind screen_pass{"screen", prepare_screen};

void screen_cells(const Dataset& data, const Profiles& profiles, const Distances& distances,
                  const Tree& tree, const Labels& founders, const ScreenOptions& options,
                  Assignment& cells, Quality& quality, std::vector<State>& states,
                  const Runner& runner) {
  Screen screen(data, profiles, distances, tree, founders, cells.labels, runner);
  screen.place_cells(cells.labels, options, quality, states);
  if (options.flag_cells) screen.flag(cells.labels, quality);
  screen.name_partners(cells.labels, quality);
  screen.choose_labels(options.move_cells, cells, quality);
}

}  // namespace neurocensus
