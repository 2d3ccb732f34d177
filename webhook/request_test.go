package webhook

import (
	"cmp"
	"strings"
	"testing"
)

func TestAReviewGivesTheSameObjectOnEveryRoute(t *testing.T) {
	const pod = `{"metadata": {"managedFields": [{"a": [1]}]}, "spec": {"containers": [{"name": "app"}]}}`
	for object, decodedAlong := range map[string]bool{
		pod:                           true,
		`{"spec": {"containers": 7}}`: false,
		`{"padding": "` + strings.Repeat("x", smallBody) + `"}`: false,
		"null": false,
	} {
		body := strings.Replace(emptyReview, `"uid": "7"`, `"object": {"spec": {"nodeName": "n"}}, "object" :`+"\n"+object+` , "uid": "7"`, 1)
		for _, path := range []string{podsPath, "/validate/namespaces"} {
			request, err := decodeReview(path, []byte(body))
			if err != nil || request.UID != "7" || cmp.Or(string(request.Object.Raw), "null") != object {
				t.Fatalf("%s on %.40s: got %+v and %v", path, object, request, err)
			}
			if got := request.pod; (got != nil) != (decodedAlong && path == podsPath) {
				t.Errorf("%s on %.40s: the pod is %+v", path, object, got)
			} else if got != nil && (got.Spec.Containers[0].Name != "app" || got.Spec.NodeName != "") {
				t.Errorf("the pod is %+v", got)
			}
		}
	}
}
