//===- Regrouping.h - A fusion, as steps in place of others -----*- C++ -*-===//
//
// Rival fusions cannot both be in the IR, yet one search has to price them all
// under every choice of views. So the function stays grouped without any, and
// each fusion brings steps of its own, which the same plan turns into kernels.
//
//===----------------------------------------------------------------------===//

#ifndef VTC_LIB_PLANNING_REGROUPING_H
#define VTC_LIB_PLANNING_REGROUPING_H

#include "VTC/Planning/OpportunityGraph.h"

namespace vtc {

struct Regrouping {
  /// A kernel takes part in one fusion at most.
  bool excludes(const Regrouping &other) const {
    return llvm::any_of(before, [&](const vtensor::Step *step) {
      return llvm::is_contained(other.before, step);
    });
  }

  /// Returns `ask()`, during which the ops have the attributes of the fusion.
  template <typename Question>
  auto suppose(Question ask) {
    exchangeAttributes();
    auto answer = ask();
    exchangeAttributes();
    return answer;
  }

  /// The op that gets the verdict.
  mlir::Operation *producer;
  SmallVector<const vtensor::Step *, 2> before;
  std::vector<vtensor::Step> after;
  /// The stored ops that those compute for themselves.
  SmallVector<mlir::Operation *> recomputed;
  SmallVector<std::pair<mlir::Operation *, mlir::DictionaryAttr>> attributes;

  void exchangeAttributes() {
    for (auto &[op, other] : attributes) {
      mlir::DictionaryAttr present = op->getDiscardableAttrDictionary();
      op->setDiscardableAttrs(std::exchange(other, present));
    }
  }
};

/// The legal fusions of a function, and its graph without any of them.
struct Regroupings {
  /// Leaves the function grouped, and the obstacles to other fusions on their
  /// producers.
  static mlir::FailureOr<Regroupings>
  find(mlir::func::FuncOp function, llvm::StringRef target, bool allowsTF32);

  /// May be null if there is no fusion.
  std::unique_ptr<OpportunityGraph> graph;
  /// In the order of their producers.
  std::vector<Regrouping> all;
};

} // namespace vtc

#endif // VTC_LIB_PLANNING_REGROUPING_H
