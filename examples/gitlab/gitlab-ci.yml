workflow:
  rules:
    - if: $CI_PIPELINE_SOURCE == "merge_request_event"
    - if: $CI_COMMIT_BRANCH == $CI_DEFAULT_BRANCH

variables:
  RLIT_PREPARE: "true"
  RLIT_TESTS: .

stages: [plan, test]

plan:
  stage: plan
  script:
    - eval "$RLIT_PREPARE"
    - rlit --emit-matrix gitlab --shards 2 --require-device -v $RLIT_TESTS > rlit-jobs.yml
  artifacts:
    paths: [rlit-jobs.yml]

gpu-tests:
  stage: test
  trigger:
    strategy: depend
    include:
      - artifact: rlit-jobs.yml
        job: plan
