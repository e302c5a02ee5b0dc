//===- ExplainPlan.cpp - The facts as remarks and as Graphviz -------------===//

#include "VTC/Explain/Explanation.h"
#include "VTC/Explain/Passes.h"
#include "VTC/Planning/Boundaries.h"

#include "llvm/Support/FormatVariadic.h"

using namespace mlir;
namespace json = llvm::json;

namespace vtc {

#define GEN_PASS_DEF_EXPLAINPLAN
#include "VTC/Explain/Passes.h.inc"

static ArrayRef<json::Value> getList(const json::Value &owner, StringRef key) {
  const json::Array *list = owner.getAsObject()->getArray(key);
  return list ? ArrayRef(list->data(), list->size()) : ArrayRef<json::Value>();
}

static StringRef getText(const json::Value &owner, StringRef key) {
  return owner.getAsObject()->getString(key).value_or("");
}

static void emitRemarks(const json::Array &graph, ArrayRef<Value> values) {
  for (auto [node, value] : llvm::zip_equal(graph, values))
    for (const json::Value &decision : getList(node, "decisions")) {
      bool isVirtual = decision.getAsObject()->getBoolean("virtual") == true;
      InFlightDiagnostic remark =
          emitRemark(value.getLoc())
          << "'" << getText(node, "name")
          << (isVirtual ? "' is virtual: " : "' has a buffer: ")
          << getText(decision, "reason");
      if (StringRef advice = getText(decision, "advice"); !advice.empty())
        remark.attachNote() << advice;
    }
}

static std::string quote(const Twine &text) {
  std::string quoted = "\"";
  for (char letter : text.str()) {
    if (letter == '"' || letter == '\\')
      quoted += '\\';
    quoted += letter == '\n' ? "\\n" : std::string(1, letter);
  }
  return quoted + '"';
}

/// An opportunity points from a tensor to the one that it would live in.
static void printGraphviz(const json::Array &graph, StringRef name,
                          raw_ostream &os) {
  os << "digraph " << quote(name) << " {\n";
  for (auto [position, node] : llvm::enumerate(graph)) {
    os << "  n" << position << " [label="
       << quote(getText(node, "name") + "\n" + getText(node, "kind") + " " +
                getText(node, "type"))
       << (node.getAsObject()->get("map") ? "" : ", shape=box") << "];\n";
    for (const json::Value &input : getList(node, "inputs"))
      os << "  n" << input << " -> n" << position << " [color=gray];\n";
    for (const json::Value &edge : getList(node, "opportunities")) {
      bool isRead = getText(edge, "direction") == "read";
      bool isSelected = *edge.getAsObject()->getBoolean("selected");
      for (const json::Value &other : getList(edge, "nodes"))
        os << llvm::formatv(
            "  n{0} -> n{1} [label=\"{2} {3:f2} us\", constraint=false, "
            "{4}];\n",
            isRead ? json::Value(position) : other,
            isRead ? other : json::Value(position), getText(edge, "direction"),
            edge.getAsObject()->getNumber("saving_us").value_or(0),
            isSelected ? "color=darkgreen" : "color=red, style=dashed");
    }
  }
  os << "}\n";
}

namespace {

struct ExplainPlanPass : impl::ExplainPlanBase<ExplainPlanPass> {
  using Base::Base;

  void runOnOperation() override {
    for (auto function : getOperation().getOps<func::FuncOp>()) {
      if (!graphviz && !function.getOps<vtensor::KernelOp>().empty()) {
        for (Boundary &boundary : findBoundaries(function))
          emitRemark(boundary.kernel.getLoc())
              << boundary.kernel.getName() << " ends: " << boundary.end;
        continue;
      }
      SmallVector<Value> values;
      FailureOr<json::Object> facts = describePlan(function, &values);
      if (failed(facts))
        return signalPassFailure();
      const json::Array &graph = *facts->getArray("graph");
      if (graphviz)
        printGraphviz(graph, function.getName(), llvm::errs());
      else
        emitRemarks(graph, values);
    }
    markAllAnalysesPreserved();
  }
};

} // namespace
} // namespace vtc
