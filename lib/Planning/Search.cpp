//===- Search.cpp - Minimising a sum of local costs -----------------------===//
//
// A case that has not been priced counts as its factor's floor, so the minimum
// of the tables is always a lower bound. Pricing the cases of that minimum and
// solving again ends, once they were all known, at the true optimum.
//
//===----------------------------------------------------------------------===//

#include "VTC/Planning/Search.h"

#include "Elimination.h"

#include "llvm/ADT/IntEqClasses.h"
#include "llvm/ADT/Sequence.h"
#include "llvm/ADT/SetVector.h"

#include <cmath>

using namespace llvm;

namespace vtc {
namespace {

/// Limits are counts, not times, so that a compile repeats exactly.
struct Budget {
  bool isSpent() const { return prices <= 0 || tableEntries <= 0; }

  int64_t prices;
  int64_t tableEntries;
};

/// A price, for all cases that agree with `options` where those are not `kAny`.
struct KnownPrice {
  static constexpr unsigned kAny = ~0U;

  SmallVector<unsigned> options;
  double cost;
};

class Searcher {
public:
  explicit Searcher(SearchProblem &problem)
      : problem(problem), numOptions(problem.numOptions),
        factorsOf(numOptions.size()), known(problem.factors.size()),
        best(numOptions.size()), trial(best) {
    for (auto [position, factor] : enumerate(problem.factors)) {
      for (unsigned variable : factor.variables)
        factorsOf[variable].push_back(position);
      if (!factor.twin)
        addFreeCases(position);
    }
  }

  SearchResult run();
  Assignment runFor(ArrayRef<unsigned> wanted);

private:
  std::vector<KnownPrice> &getKnown(unsigned factor) {
    return known[problem.factors[factor].twin.value_or(factor)];
  }
  void addFreeCases(unsigned factor);
  SmallVector<unsigned> getFactors(ArrayRef<unsigned> variables) const;
  SmallVector<unsigned> getWindow(unsigned centre) const;
  double getCost(ArrayRef<unsigned> factors, const Assignment &options);
  void enter(Table &table, unsigned factor, const KnownPrice &price) const;
  double improve(ArrayRef<unsigned> variables);
  void searchLocally(ArrayRef<unsigned> part);
  void withBudget(int64_t numFactors, Budget extra, function_ref<void()> stage);
  double solve(ArrayRef<unsigned> part, ArrayRef<unsigned> wanted = {});
  std::vector<SmallVector<unsigned>> getParts() const;

  SearchProblem &problem;
  ArrayRef<unsigned> numOptions;
  std::vector<SmallVector<unsigned>> factorsOf;
  std::vector<std::vector<KnownPrice>> known;
  /// These differ only during a call to `improve`.
  Assignment best, trial;
  std::optional<Assignment> guess;
  /// That of the present stage of the present part.
  Budget budget{};
  /// What the parts share, beyond what each gets for its size.
  Budget reserve{4096, int64_t{1} << 28};
};

} // namespace

/// Those in which a condition of `factor` fails are known from the start.
void Searcher::addFreeCases(unsigned factor) {
  ArrayRef<unsigned> variables = problem.factors[factor].variables;
  for (auto [variable, wanted] : problem.factors[factor].conditions) {
    KnownPrice price{SmallVector<unsigned>(variables.size(), KnownPrice::kAny),
                     0};
    for (unsigned option : seq(numOptions[variable])) {
      price.options[find(variables, variable) - variables.begin()] = option;
      if (option != wanted)
        known[factor].push_back(price);
    }
  }
}

SmallVector<unsigned> Searcher::getFactors(ArrayRef<unsigned> variables) const {
  SetVector<unsigned, SmallVector<unsigned>> factors;
  for (unsigned variable : variables)
    factors.insert_range(factorsOf[variable]);
  return factors.takeVector();
}

double Searcher::getCost(ArrayRef<unsigned> factors,
                         const Assignment &options) {
  double sum = 0;
  for (unsigned factor : factors) {
    ArrayRef<unsigned> variables = problem.factors[factor].variables;
    auto found = find_if(getKnown(factor), [&](const KnownPrice &price) {
      return llvm::equal(
          price.options, variables, [&](unsigned option, unsigned variable) {
            return option == KnownPrice::kAny || option == options[variable];
          });
    });
    if (found != getKnown(factor).end()) {
      sum += found->cost;
      continue;
    }
    --budget.prices;
    auto [cost, matters] = problem.getPrice(factor, options);
    KnownPrice &price = getKnown(factor).emplace_back(KnownPrice{{}, cost});
    auto conditioned = make_first_range(problem.factors[factor].conditions);
    for (auto [place, variable] : enumerate(variables))
      price.options.push_back(matters[place] ||
                                      is_contained(conditioned, variable)
                                  ? options[variable]
                                  : KnownPrice::kAny);
    sum += cost;
  }
  return sum;
}

/// `table` has some of the factor's variables; the others are as in `best`.
void Searcher::enter(Table &table, unsigned factor,
                     const KnownPrice &price) const {
  SmallVector<size_t> rows{0};
  for (auto [variable, option] :
       zip_equal(problem.factors[factor].variables, price.options)) {
    if (!is_contained(table.variables, variable)) {
      if (option != KnownPrice::kAny && option != best[variable])
        return;
      continue;
    }
    for (size_t row : std::exchange(rows, {}))
      for (unsigned each : seq(numOptions[variable]))
        if (option == KnownPrice::kAny || option == each)
          rows.push_back(row * numOptions[variable] + each);
  }
  for (size_t row : rows)
    table.costs[row] = price.cost;
}

/// Looks for the best options of `variables`, given those of the others.
/// Returns a lower bound on the cost of their factors.
double Searcher::improve(ArrayRef<unsigned> variables) {
  SmallDenseSet<unsigned, 16> isFree(from_range, variables);
  SmallVector<unsigned> factors;
  std::vector<Table> tables;
  std::optional<double> untabled;
  for (unsigned factor : getFactors(variables)) {
    auto &[all, floor, twin, conditions] = problem.factors[factor];
    SmallVector<unsigned> free(make_filter_range(
        all, [&](unsigned each) { return isFree.contains(each); }));
    size_t rows = Table::countRows(free, numOptions);
    if (rows > Table::kMaxRows) {
      untabled = untabled.value_or(0) + (conditions.empty() ? floor : 0);
      continue;
    }
    factors.push_back(factor);
    tables.push_back({std::move(free), std::vector(rows, floor)});
  }

  Elimination elimination(std::move(tables), numOptions);
  SmallVector<size_t> numEntered(factors.size());
  auto enterNewPrices = [&] {
    bool isAnyNew = false;
    for (auto [position, factor, count] : enumerate(factors, numEntered)) {
      for (; count < getKnown(factor).size(); ++count) {
        enter(elimination.getTable(position), factor, getKnown(factor)[count]);
        isAnyNew = true;
      }
    }
    return isAnyNew;
  };

  double lowest = getCost(factors, best), bound;
  enterNewPrices();
  do {
    bound = elimination.minimize(trial);
    budget.tableEntries -= static_cast<int64_t>(elimination.getWork());
    double cost = getCost(factors, trial);
    // Without a table for each factor, only the bound means anything.
    if (cost > lowest + kCostTolerance || untabled)
      continue;
    lowest = cost;
    for (unsigned variable : variables)
      best[variable] = trial[variable];
  } while (enterNewPrices() && !budget.isSpent());

  for (unsigned variable : variables)
    trial[variable] = best[variable];
  return bound + untabled.value_or(0);
}

/// A variable and the nearest of those that share a factor with it.
SmallVector<unsigned> Searcher::getWindow(unsigned centre) const {
  constexpr size_t kMaxCases = 64;
  SetVector<unsigned, SmallVector<unsigned>> window;
  window.insert(centre);
  for (unsigned factor : factorsOf[centre])
    window.insert_range(problem.factors[factor].variables);
  SmallVector<unsigned> nearest = window.takeVector();
  sort(nearest, [&](int64_t lhs, int64_t rhs) {
    return std::pair(std::abs(lhs - centre), lhs) <
           std::pair(std::abs(rhs - centre), rhs);
  });
  while (nearest.size() > 1 &&
         Table::countRows(nearest, numOptions) > kMaxCases)
    nearest.pop_back();
  return nearest;
}

void Searcher::searchLocally(ArrayRef<unsigned> part) {
  SmallVector<unsigned> factors = getFactors(part);
  double before = INFINITY, cost = getCost(factors, best);
  while (cost < before - kCostTolerance) {
    for (unsigned variable : part)
      if (!budget.isSpent())
        improve(getWindow(variable));
    before = std::exchange(cost, getCost(factors, best));
  }
}

void Searcher::withBudget(int64_t numFactors, Budget extra,
                          function_ref<void()> stage) {
  extra = {std::min(extra.prices, reserve.prices),
           std::min(extra.tableEntries, reserve.tableEntries)};
  budget = {extra.prices + 2 * numFactors,
            extra.tableEntries + 4096 * numFactors};
  stage();
  auto getUsed = [](int64_t given, int64_t left) {
    return given - std::clamp<int64_t>(left, 0, given);
  };
  reserve.prices -= getUsed(extra.prices, budget.prices);
  reserve.tableEntries -= getUsed(extra.tableEntries, budget.tableEntries);
}

/// Returns how far the part may be from its optimum.
double Searcher::solve(ArrayRef<unsigned> part, ArrayRef<unsigned> wanted) {
  SmallVector<unsigned> factors = getFactors(part);
  int64_t size = std::ssize(factors);
  auto hasFewCases = [&](ArrayRef<unsigned> variables) {
    return Table::countRows(variables, numOptions) <= Table::kMaxRows;
  };
  // The work follows the hope of finishing.
  Budget extra{};
  if (hasFewCases(part))
    extra = reserve;
  else if (all_of(factors, [&](unsigned factor) {
             return hasFewCases(problem.factors[factor].variables);
           }))
    extra = {1024 + 2 * size, int64_t{1} << 26};

  double bound = 0;
  withBudget(size, extra, [&] { bound = improve(part); });
  double cost = getCost(factors, best);
  if (cost <= bound + kCostTolerance * static_cast<double>(part.size()))
    return 0;

  if (!guess)
    guess = problem.guess();
  if (getCost(factors, *guess) < cost)
    for (unsigned variable : part)
      trial[variable] = best[variable] = (*guess)[variable];
  if (!wanted.empty())
    withBudget(size, {}, [&] { improve(wanted); });
  withBudget(size / 2, {64 + size, int64_t{1} << 24},
             [&] { searchLocally(part); });
  return std::max(getCost(factors, best) - bound, 0.0);
}

std::vector<SmallVector<unsigned>> Searcher::getParts() const {
  IntEqClasses classes(numOptions.size());
  for (const SearchProblem::Factor &factor : problem.factors)
    for (unsigned variable : factor.variables)
      classes.join(variable, factor.variables.front());
  classes.compress();
  std::vector<SmallVector<unsigned>> parts(classes.getNumClasses());
  for (unsigned variable : seq<unsigned>(numOptions.size()))
    parts[classes[variable]].push_back(variable);
  // Small parts get the most out of the reserve.
  sort(parts, [](ArrayRef<unsigned> lhs, ArrayRef<unsigned> rhs) {
    return std::pair(lhs.size(), lhs.front()) <
           std::pair(rhs.size(), rhs.front());
  });
  return parts;
}

Assignment Searcher::runFor(ArrayRef<unsigned> wanted) {
  for (ArrayRef<unsigned> part : getParts()) {
    SmallVector<unsigned> inPart;
    std::ranges::set_intersection(part, wanted, std::back_inserter(inPart));
    if (!inPart.empty())
      solve(part, inPart);
  }
  return best;
}

SearchResult Searcher::run() {
  double gap = 0;
  for (ArrayRef<unsigned> part : getParts())
    gap += solve(part);
  double cost = getCost(to_vector(seq<unsigned>(known.size())), best);
  return {best, cost, cost - gap};
}

SearchResult search(SearchProblem &problem) { return Searcher(problem).run(); }

Assignment searchFor(SearchProblem &problem, ArrayRef<unsigned> wanted) {
  return Searcher(problem).runFor(wanted);
}

std::optional<SearchResult> searchExhaustively(SearchProblem &problem) {
  ArrayRef<unsigned> numOptions = problem.numOptions;
  size_t cases = 1;
  for (unsigned count : numOptions)
    if ((cases *= count) > 1 << 20)
      return std::nullopt;

  // Remembers prices, but trusts neither floors nor what is said to matter.
  std::vector<Table> tables;
  for (const SearchProblem::Factor &factor : problem.factors) {
    size_t rows = 1;
    for (unsigned variable : factor.variables)
      rows *= numOptions[variable];
    tables.push_back({factor.variables, std::vector<double>(rows, NAN)});
  }

  SearchResult result{{}, INFINITY};
  Assignment options(numOptions.size());
  for (size_t number : seq(cases)) {
    for (auto [option, count] : zip_equal(options, numOptions))
      option = std::exchange(number, number / count) % count;
    double sum = 0;
    for (auto [factor, table] : enumerate(tables)) {
      double &cost = table.costs[table.getRow(options, numOptions)];
      if (std::isnan(cost))
        cost = problem.factors[factor].applies(options)
                   ? problem.getPrice(factor, options).cost
                   : 0;
      sum += cost;
    }
    if (sum < result.cost - kCostTolerance)
      result = {options, sum, sum};
  }
  return result;
}

} // namespace vtc
