//===- Search.h - Minimising a sum of local costs ---------------*- C++ -*-===//
//
// Selection, stripped of tensors: each variable takes one of a few options, and
// the cost is a sum of factors, each of which depends on a few variables. A
// factor is slow to price, so the search prices as few of its cases as it can.
//
//===----------------------------------------------------------------------===//

#ifndef VTC_PLANNING_SEARCH_H
#define VTC_PLANNING_SEARCH_H

#include "llvm/ADT/ArrayRef.h"
#include "llvm/ADT/STLExtras.h"
#include "llvm/ADT/SmallBitVector.h"

#include <optional>
#include <vector>

namespace vtc {

/// An option for each variable.
using Assignment = std::vector<unsigned>;

/// The price of a case that must not be chosen.
inline constexpr double kForbiddenCost = 1e9;

class SearchProblem {
public:
  struct Factor {
    bool applies(const Assignment &options) const {
      return llvm::all_of(conditions, [&](auto condition) {
        return options[condition.first] == condition.second;
      });
    }

    llvm::SmallVector<unsigned> variables;
    /// No price is lower.
    double floor = 0;
    /// An earlier factor that has the same prices, for its own variables.
    std::optional<unsigned> twin = std::nullopt;
    /// Some of its variables, each with an option. Unless all have theirs, the
    /// factor costs nothing, whatever its floor.
    llvm::SmallVector<std::pair<unsigned, unsigned>, 0> conditions = {};
  };
  struct Price {
    double cost;
    /// Which of the factor's variables could, in this case, change the cost.
    llvm::SmallBitVector matters;
  };

  virtual ~SearchProblem() = default;
  virtual Price getPrice(unsigned factor, const Assignment &options) = 0;
  /// Where local search starts. Asked for only if a part is too large to solve.
  virtual Assignment guess() = 0;

  /// Among equally good options, the first is preferred.
  std::vector<unsigned> numOptions;
  std::vector<Factor> factors;
};

struct SearchResult {
  Assignment options;
  double cost = 0;
  /// Equals the cost if every part was solved exactly.
  double lowerBound = 0;
};

/// Solves each independent part exactly if a fixed amount of work suffices, and
/// otherwise improves the problem's guess by local search.
SearchResult search(SearchProblem &problem);

/// As `search`, but only for the parts that hold one of the `wanted` variables,
/// which are in increasing order. Where it comes to local search, that starts
/// from the best options for all of those together.
Assignment searchFor(SearchProblem &problem, llvm::ArrayRef<unsigned> wanted);

/// Tries every assignment, to check `search` against. Returns nothing if there
/// are more than 2^20.
std::optional<SearchResult> searchExhaustively(SearchProblem &problem);

} // namespace vtc

#endif // VTC_PLANNING_SEARCH_H
