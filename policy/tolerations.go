package policy

import (
	"strings"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/util/validation"

	"github.com/trustloom/trustloom/internal/reason"
	"github.com/trustloom/trustloom/policy/internal/spelling"
)

const matchKeyword = "match"

const taintExample = "write match, or taints as in CriticalAddonsOnly=true:NoSchedule,dedicated:NoExecute"

var taintEffects = []string{
	string(corev1.TaintEffectNoSchedule), string(corev1.TaintEffectPreferNoSchedule), string(corev1.TaintEffectNoExecute),
}

// tolerationRequest is the parsed annotation trustloom.dev/tolerations: the keyword match, or a list of taints.
type tolerationRequest struct {
	Match  bool
	Listed []corev1.Toleration
}

// parseTolerations returns the parts that are well formed and allowed.
func parseTolerations(value string, settings Settings) (request tolerationRequest, findings Findings) {
	parts := spelling.List(value)
	if len(parts) == 1 && strings.EqualFold(parts[0], matchKeyword) {
		return tolerationRequest{Match: true}, nil
	}
	for _, part := range parts {
		toleration, problem := parseTaint(part)
		switch {
		case problem != "":
			findings = append(findings, Refusef(reason.BadAnnotationValue, "%q %s", part, problem).WithHint(taintExample))
		case !settings.MayTolerate(toleration.Key):
			findings = append(findings, Refusef(reason.TolerationNotAllowed, "%q is not among the taint keys that this cluster allows", part).
				WithHint("leave it out, or have the chart's tolerations.allow and tolerations.deny admit the key %s", toleration.Key))
		default:
			request.Listed = append(request.Listed, toleration)
		}
	}
	return request, findings
}

// parseTaint reads KEY=VALUE:EFFECT, or KEY:EFFECT for any value.
func parseTaint(text string) (toleration corev1.Toleration, problem string) {
	pair, effect, hasEffect := strings.Cut(text, ":")
	key, value, hasValue := strings.Cut(pair, "=")
	nearestEffect := spelling.Nearest(effect, taintEffects)
	switch {
	case strings.EqualFold(text, matchKeyword):
		return toleration, "cannot be part of a list"
	case !hasEffect:
		return toleration, "lacks a taint effect, such as :NoSchedule"
	case !strings.EqualFold(effect, nearestEffect):
		return toleration, "has an unknown effect (did you mean " + nearestEffect + "?)"
	case len(validation.IsQualifiedName(key)) > 0:
		return toleration, "does not start with a valid taint key"
	case len(validation.IsValidLabelValue(value)) > 0:
		return toleration, "has a value that no taint can have"
	}
	toleration = corev1.Toleration{Key: key, Operator: corev1.TolerationOpExists, Effect: corev1.TaintEffect(nearestEffect)}
	if hasValue {
		toleration.Operator, toleration.Value = corev1.TolerationOpEqual, value
	}
	return toleration, ""
}
