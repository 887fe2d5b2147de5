package wire

// Holder lets an exported type contain a Plan without adding the Plan to its API.
// The type embeds Holder under an unexported alias, and other packages of this
// module get the plan with PlanOf.
type Holder struct{ plan *Plan }

// Hold returns a Holder of the plan.
func Hold(plan *Plan) Holder { return Holder{plan} }

func (h *Holder) heldPlan() *Plan { return h.plan }

// PlanOf returns the plan of a value that embeds a Holder.
func PlanOf(holder interface{ heldPlan() *Plan }) *Plan { return holder.heldPlan() }
