package drain

import (
	"context"
	"fmt"
	"net/http"
	"strings"
	"time"

	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/sriovd/sriovd/kube"
)

// Verdict is where a pod stands. Its value is a stable code.
type Verdict string

// The values of Verdict.
const (
	Terminating          Verdict = "PodTerminating"       // accepted; kubelet is stopping it
	Gone                 Verdict = "PodGone"              // there is no such pod
	Replaced             Verdict = "PodReplaced"          // another pod has its name now
	Blocked              Verdict = "BlockedByPDB"         // its budget allows no disruption
	BudgetPending        Verdict = "PDBNotReady"          // its budget has no current status
	ManyBudgets          Verdict = "SeveralPDBs"          // it can never be evicted as it is
	NamespaceTerminating Verdict = "NamespaceTerminating" // the namespace controller will delete it
	Static               Verdict = "StaticPod"            // the API cannot stop it
	Refused              Verdict = "EvictionRefused"      // by admission or authorisation
	Unanswered           Verdict = "APIUnavailable"       // no reply, throttled, or a fault in the server
	Untried              Verdict = "EvictionPending"      // the Step ran out of time before its turn
)

// Outcome is the answer to an eviction or a deletion.
type Outcome struct {
	Verdict    Verdict
	Message    string        // one sentence that names the pod
	Budget     string        // the PodDisruptionBudget, where the server names it
	RetryAfter time.Duration // where the server asks for it
}

func outcome(verdict Verdict, pod Pod, predicate string) Outcome {
	return Outcome{Verdict: verdict, Message: "pod " + pod.String() + " " + predicate}
}

func terminating(pod Pod) Outcome { return outcome(Terminating, pod, "is terminating") }

// Evict asks once for the pod's eviction. It never hits a later pod of the same name.
func (p *Pods) Evict(ctx context.Context, pod Pod) Outcome {
	eviction := kube.Object{
		"apiVersion": "policy/v1", "kind": "Eviction",
		"metadata":      kube.Object{"namespace": pod.Namespace, "name": pod.Name},
		"deleteOptions": pod.only(),
	}
	return judge(pod, "evicted", p.api.Do(ctx, kube.Request{Method: http.MethodPost, Path: pod.path() + "/eviction", Body: eviction}, nil))
}

// Delete deletes the pod with its own grace period, whatever its budget says. It never hits a later pod of the same name.
func (p *Pods) Delete(ctx context.Context, pod Pod) Outcome {
	return judge(pod, "deleted", p.api.Do(ctx, kube.Request{Method: http.MethodDelete, Path: pod.path(), Body: pod.only()}, nil))
}

func (p Pod) path() string { return "/api/v1/namespaces/" + p.Namespace + "/pods/" + p.Name }

func (p Pod) only() metav1.DeleteOptions {
	return metav1.DeleteOptions{Preconditions: &metav1.Preconditions{UID: &p.UID}}
}

func judge(pod Pod, done string, err error) Outcome {
	if err == nil {
		return terminating(pod)
	}
	var o Outcome
	cause, byBudget := apierrors.StatusCause(err, "DisruptionBudget")
	// The server has no codes for some of these, only words.
	switch text := err.Error(); {
	case byBudget:
		o = judgeBudget(pod, cause.Message)
	case apierrors.IsNotFound(err):
		o = outcome(Gone, pod, "is gone")
	case apierrors.IsConflict(err) && strings.Contains(text, "UID"),
		apierrors.IsForbidden(err) && strings.Contains(text, "spec.nodeName set to itself"):
		o = outcome(Replaced, pod, "was replaced by a new pod of that name")
	case apierrors.HasStatusCause(err, "NamespaceTerminating"):
		o = outcome(NamespaceTerminating, pod, "is waiting to be deleted with its namespace")
	case strings.Contains(text, "more than one PodDisruptionBudget"):
		o = outcome(ManyBudgets, pod, "cannot be evicted, because more than one PodDisruptionBudget selects it; change them so that only one does")
	case apierrors.IsForbidden(err) || apierrors.IsInvalid(err) || apierrors.IsBadRequest(err):
		o = outcome(Refused, pod, "may not be "+done+": "+text)
	default:
		o = outcome(Unanswered, pod, "could not be "+done+" yet: "+text)
	}
	if seconds, ok := apierrors.SuggestsClientDelay(err); ok {
		o.RetryAfter = time.Duration(seconds) * time.Second
	}
	return o
}

func judgeBudget(pod Pod, cause string) Outcome {
	rest, named := strings.CutPrefix(cause, "The disruption budget ")
	if !named {
		return outcome(Blocked, pod, "is blocked by a PodDisruptionBudget: "+cause)
	}
	budget, detail, _ := strings.Cut(rest, " ")
	verdict := Blocked
	var needs, has int
	if _, err := fmt.Sscanf(detail, "needs %d healthy pods and has %d", &needs, &has); err == nil {
		detail = fmt.Sprintf("needs %d healthy, has %d", needs, has)
	} else if strings.Contains(detail, "still being processed") {
		verdict, detail = BudgetPending, "its controller has not processed it yet"
	}
	o := outcome(verdict, pod, fmt.Sprintf("is blocked by PodDisruptionBudget %s (%s)", budget, detail))
	o.Budget = budget
	return o
}
