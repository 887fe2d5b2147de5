package wire

// Holder lets a public type carry a Plan without making it part of its API:
// the type embeds Holder under an unexported alias, and PlanOf reaches it.
type Holder struct{ plan *Plan }

// Hold returns a Holder of the plan.
func Hold(plan *Plan) Holder { return Holder{plan} }

func (h *Holder) held() *Plan { return h.plan }

// PlanOf returns the plan of a value that embeds a Holder.
func PlanOf(holder interface{ held() *Plan }) *Plan { return holder.held() }
